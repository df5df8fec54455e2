"""Deleting what is too old, or what the disk has no room for. A case's sightings always stay."""

import shutil
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, delete, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from app.services.site import Site
from storage import jobs
from storage.schema import (
    IS_LIVE,
    Alert,
    CaseEntry,
    Crop,
    Discard,
    Encoder,
    Event,
    Job,
    Link,
    Outage,
    Person,
    Recording,
    Segment,
    Sighting,
    Subject,
    Verdict,
    Watch,
)
from tracker.clips import MARGIN_SECONDS

HOUR, DAY, GIGABYTE = 3600, 86400, 10**9
SPARED_SECONDS = HOUR
"""The latest video is never deleted for room, since something else may be filling the disk."""
STEP_SECONDS = 600
RESERVE_SHARE = 0.2
"""Of the headroom. Below it recording pauses, so that sightings and alerts can still be stored."""
BATCH = 500


def free_bytes(site: Site) -> int:
    root = site.store.media.root
    return shutil.disk_usage(root if root.exists() else root.parent).free


def headroom_bytes(site: Site) -> float:
    return site.settings.retention.free_gigabytes * GIGABYTE


def has_room_to_record(site: Site) -> bool:
    return free_bytes(site) > RESERVE_SHARE * headroom_bytes(site)


def retain(site: Site, now: float | None = None) -> None:
    now, rules = now or time.time(), site.settings.retention
    _empty_discards(site)
    oldest = _cutoff(now, rules.sighting_days * DAY)
    count = _expire_sightings(site, oldest)
    _thin(site, now - rules.video_hours * HOUR)
    _expire_history(site, _moment(oldest))
    if rules.import_days is not None:
        count += _expire_imports(site, _moment(now - rules.import_days * DAY))
    if count := count + _make_room(site, now - SPARED_SECONDS):
        with site.store.database.write() as session:
            session.execute(update(Encoder).values(deletions=Encoder.deletions + 1))
            session.add(Event(actor="crosscam", action="retention", details={"sightings": count}))
        with site.store.database.read() as session:
            site.store.index.forget_deleted(session)


def _cutoff(now: float, age: float) -> float:
    """It moves in steps, because each deletion of sightings has every vector index look again."""
    step = min(HOUR, age / 24)
    return (now - age) // step * step


def _make_room(site: Site, latest: float) -> int:
    """Delete the oldest video that shows nobody, and only then the oldest sightings."""
    count, goal = 0, headroom_bytes(site)
    if free_bytes(site) >= goal:
        return 0
    starts = select(Recording.started_at, Recording.seconds).where(IS_LIVE)
    with site.store.database.read() as session:
        spans = [(start.timestamp(), length) for start, length in session.execute(starts) if start]
    steps = {
        min(latest, (start + offset) // STEP_SECONDS * STEP_SECONDS + STEP_SECONDS)
        for start, length in spans
        for offset in range(0, int(length) + STEP_SECONDS + 1, STEP_SECONDS)
    }
    for takes_sightings in (False, True):
        for cutoff in sorted(steps):
            if free_bytes(site) >= 1.1 * goal:
                return count
            count += _expire_sightings(site, cutoff) if takes_sightings else _thin(site, cutoff)
    return count


def _thin(site: Site, cutoff: float) -> int:
    """Delete the segments that show nobody. They were searched, so they still count as watched."""
    for id_ in _live_recordings(site, cutoff, Recording.thinned_seconds < Recording.seconds):
        with site.store.database.write() as session:
            recording = session.get_one(Recording, id_)
            reach = _reach(recording, cutoff)
            _delete_unused_segments(session, recording, recording.thinned_seconds, reach)
            recording.thinned_seconds = max(recording.thinned_seconds, reach)
        _empty_discards(site)
    return 0


def _expire_sightings(site: Site, cutoff: float) -> int:
    """Those in view with a case's sighting stay too, because blurring needs their boxes."""
    saved, count = aliased(Sighting), 0
    in_case = select(saved.id).join(CaseEntry, CaseEntry.sighting_id == saved.id)
    in_case = in_case.where(saved.recording_id == Sighting.recording_id)
    is_needed = in_case.where(
        _overlaps(saved, Sighting.start_seconds, Sighting.end_seconds)
    ).exists()
    for id_ in _live_recordings(site, cutoff):
        is_done = False
        while not is_done:
            with site.store.database.write() as session:
                recording = session.get_one(Recording, id_)
                reach = _reach(recording, cutoff)
                old = select(Sighting.id).filter_by(recording_id=id_, is_open=False)
                old = old.where(Sighting.end_seconds < reach, ~is_needed).limit(BATCH)
                _delete_sightings(session, ids := session.scalars(old).all())
                count += len(ids)
                if is_done := len(ids) < BATCH:
                    _shorten(session, recording, reach)
            _empty_discards(site)
    return count


def _shorten(session: Session, recording: Recording, reach: float) -> None:
    """What has lost its sightings no longer counts as watched."""
    _delete_unused_segments(session, recording, 0, reach)
    own = select(Segment.start_seconds, Segment.end_seconds).filter_by(recording_id=recording.id)
    kept = session.execute(own.order_by(Segment.start_seconds)).all()
    has_sightings = session.scalar(select(exists().where(Sighting.recording_id == recording.id)))
    if recording.is_complete and reach >= recording.seconds and not (kept or has_sightings):
        session.add(Discard(media_key=recording.media_key))
        session.delete(recording)
        return
    last, earlier = min(reach, recording.seconds), recording.gaps or [[0, 0]]
    if last >= earlier[-1][1]:
        edges = [0, *(min(edge, last) for span in kept for edge in span), last]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        recording.gaps = [[start, end] for start, end in gaps if end - start > 0.5] or None


def _expire_imports(site: Site, cutoff: datetime) -> int:
    """A file goes whole, by when it was imported. One imported in place stays on its disk."""
    own_jobs = Job.recording_id == Recording.id
    is_recent = exists().where(
        own_jobs, (Job.created_at > cutoff) | Job.status.in_(jobs.UNFINISHED)
    )
    in_case = select(CaseEntry).join(Sighting).where(Sighting.recording_id == Recording.id).exists()
    old = select(Recording).where(~IS_LIVE, Recording.is_complete, ~is_recent, ~in_case).limit(1)
    count = 0
    while True:
        with site.store.database.write() as session:
            if (recording := session.scalar(old)) is None:
                return count
            ids = session.scalars(select(Sighting.id).filter_by(recording_id=recording.id)).all()
            for first in range(0, len(ids), BATCH):
                _delete_sightings(session, ids[first : first + BATCH])
            session.execute(delete(Job).filter_by(recording_id=recording.id))
            session.add(Discard(media_key=recording.media_key))
            session.delete(recording)
            count += len(ids)
        _empty_discards(site)


def _expire_history(site: Site, cutoff: datetime) -> None:
    has_alerts = exists().where(Alert.watch_id == Watch.id)
    with site.store.database.write() as session:
        session.execute(delete(Outage).where(Outage.ended_at < cutoff))
        ended = delete(Watch).where(Watch.ends_at < cutoff, ~has_alerts)
        for keys in session.scalars(ended.returning(Watch.picture_keys)).all():
            session.add_all(Discard(media_key=key) for key in keys)
    _empty_discards(site)


def _delete_sightings(session: Session, ids: Sequence[int]) -> None:
    if not ids:
        return
    keys = session.scalars(select(Crop.media_key).where(Crop.sighting_id.in_(ids)))
    session.add_all([Discard(media_key=key) for key in keys])
    people = session.scalars(select(Link.person_id).where(Link.sighting_id.in_(ids))).all()
    session.execute(delete(Verdict).where(Verdict.sighting_id.in_(ids)))
    session.execute(update(Subject).where(Subject.sighting_id.in_(ids)).values(sighting_id=None))
    session.execute(delete(Sighting).where(Sighting.id.in_(ids)))
    is_empty = ~exists().where(Link.person_id == Person.id)
    session.execute(delete(Person).where(Person.id.in_(people), is_empty))


def _delete_unused_segments(
    session: Session, recording: Recording, first: float, last: float
) -> None:
    shows_someone = exists().where(
        Sighting.recording_id == recording.id,
        _overlaps(Sighting, Segment.start_seconds, Segment.end_seconds),
    )
    unused = delete(Segment).filter_by(recording_id=recording.id)
    unused = unused.where(Segment.end_seconds.between(first, last), Segment.sha256.is_not(None))
    keys = session.scalars(unused.where(~shows_someone).returning(Segment.media_key)).all()
    session.add_all(Discard(media_key=key) for key in keys)


def _overlaps(sighting: type[Sighting], start: object, end: object) -> ColumnElement[bool]:
    is_begun = sighting.start_seconds - MARGIN_SECONDS <= end
    return is_begun & (sighting.end_seconds + MARGIN_SECONDS >= start)


def _live_recordings(site: Site, cutoff: float, *which: ColumnElement[bool]) -> Sequence[int]:
    begun = select(Recording.id).where(IS_LIVE, Recording.started_at < _moment(cutoff), *which)
    with site.store.database.read() as session:
        return session.scalars(begun.order_by(Recording.id)).all()


def _reach(recording: Recording, cutoff: float) -> float:
    """Return the second of a cutoff. The latest video may hold people who are not stored yet."""
    assert recording.started_at
    seconds = cutoff - recording.started_at.timestamp()
    return seconds if recording.is_complete else min(seconds, recording.seconds - 15)


def _empty_discards(site: Site) -> None:
    with site.store.database.read() as session:
        last = session.scalar(select(func.max(Discard.id)))
        keys = session.scalars(select(Discard.media_key)).all()
    for key in keys:
        site.store.media.delete(key)
    if last:
        with site.store.database.write() as session:
            session.execute(delete(Discard).where(Discard.id <= last))


def _moment(unix_time: float) -> datetime:
    return datetime.fromtimestamp(max(unix_time, 0), UTC)
