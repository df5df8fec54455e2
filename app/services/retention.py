"""Deleting what is too old, or what the disk has no room for. A case's sightings always stay."""

import math
import shutil
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, delete, exists, func, select
from sqlalchemy.orm import Session

from app.services.deleting import BATCH, delete_sightings, empty_discards
from app.services.linking import Rows
from app.services.recordings import crop_folder
from app.services.site import Site
from storage import jobs
from storage.schema import (
    IS_LIVE,
    Alert,
    AlertState,
    CaseEntry,
    Discard,
    Encoder,
    Event,
    Job,
    Outage,
    Recording,
    Segment,
    Sighting,
    Watch,
)
from tracker.clips import MARGIN_SECONDS

HOUR, DAY, GIGABYTE = 3600, 86400, 10**9
SPARED_SECONDS = HOUR
"""The latest video is never deleted for room, since something else may be filling the disk."""
STEP_SECONDS, LONGEST_RECORDING_SECONDS = 600, 3 * HOUR
RESERVE_SHARE = 0.2
"""Of the headroom. Below it recording pauses, so that sightings and alerts can still be stored."""


def free_bytes(site: Site) -> int:
    """On the disk that this machine records to."""
    return shutil.disk_usage(site.store.media.root).free


def media_free_bytes(site: Site) -> float:
    """On the disk where deleting makes room. A bucket has none, and does not fill."""
    if (shared := site.store.media.shared) is None:
        return free_bytes(site)
    if shared.folder is None:
        return math.inf
    shared.check()  # Without its share, the folder would show another disk's room.
    return shutil.disk_usage(shared.folder).free


def headroom_bytes(site: Site) -> float:
    return site.settings.retention.free_gigabytes * GIGABYTE


def has_room_to_record(site: Site) -> bool:
    return free_bytes(site) > RESERVE_SHARE * headroom_bytes(site)


def retain(site: Site, now: float | None = None) -> None:
    now, rules, before = now or time.time(), site.settings.retention, _deletions(site)
    oldest = _cutoff(now, rules.sighting_days * DAY)
    try:
        _expire_sightings(site, oldest)
        _thin(site, now - rules.video_hours * HOUR)
        _expire_history(site, _moment(oldest))
        if rules.import_days is not None:
            _expire_imports(site, _moment(now - rules.import_days * DAY))
        _make_room(site, now)
    finally:
        if _deletions(site) != before:
            with site.store.database.read() as session:
                site.store.index.forget_deleted(session)


def _deletions(site: Site) -> int:
    with site.store.database.read() as session:
        return session.scalar(select(func.max(Encoder.deletions))) or 0


def _cutoff(now: float, age: float) -> float:
    """It moves in steps, because each deletion of sightings has every vector index look again."""
    step = min(HOUR, age / 24)
    return (now - age) // step * step


def _make_room(site: Site, now: float) -> None:
    """Delete the oldest first. In the last day, video that shows nobody goes before sightings."""
    if (free := media_free_bytes(site)) >= headroom_bytes(site):
        return
    latest = now - SPARED_SECONDS
    spans = select(Recording.started_at, Recording.seconds).where(IS_LIVE)
    with site.store.database.read() as session:
        within_reach = free + (session.scalar(select(func.sum(Segment.size))) or 0)
        steps = {
            (start.timestamp() + offset) // STEP_SECONDS * STEP_SECONDS + STEP_SECONDS
            for start, length in session.execute(spans)
            for offset in range(0, int(length) + STEP_SECONDS + 1, STEP_SECONDS)
            if start
        }
    # If other files have taken the room, deleting everything would win nothing.
    goals = (share * headroom_bytes(site) for share in (1.1, 1.5 * RESERVE_SHARE))
    if (goal := next((goal for goal in goals if goal <= within_reach), None)) is None:
        return
    rolling = min(latest, now - site.settings.retention.video_hours * HOUR)
    old = sorted(step for step in steps if step <= rolling)
    recent = sorted({min(step, latest) for step in steps if step > rolling})
    expire = partial(_expire_sightings, spares_alerts=True)
    for remove, cutoffs in ((expire, old), (_thin, recent), (expire, recent)):
        for cutoff in cutoffs:
            if media_free_bytes(site) >= goal:
                return
            remove(site, cutoff, since=cutoff - LONGEST_RECORDING_SECONDS)


def _thin(site: Site, cutoff: float, since: float = 0) -> None:
    """Delete the segments that show nobody. They were searched, so they still count as watched."""
    for id_ in _live_recordings(site, since, cutoff, Recording.thinned_seconds < Recording.seconds):
        with site.store.database.write() as session:
            recording = session.get_one(Recording, id_)
            reach = _reach(recording, cutoff)
            _delete_unused_segments(session, recording, recording.thinned_seconds, reach)
            recording.thinned_seconds = max(recording.thinned_seconds, reach)
        empty_discards(site)


def _expire_sightings(
    site: Site, cutoff: float, since: float = 0, *, spares_alerts: bool = False
) -> None:
    """Those in view with a case's sighting stay too, because blurring needs their boxes."""
    spans = select(Sighting.start_seconds, Sighting.end_seconds)
    is_pressing = (Alert.state == AlertState.new) | Alert.is_queued
    is_spared = exists().where(Alert.sighting_id == Sighting.id, is_pressing) & spares_alerts
    for id_ in _live_recordings(site, since, cutoff):
        is_done = False
        while not is_done:
            with site.store.database.write() as session:
                recording = session.get_one(Recording, id_)
                reach, own = _reach(recording, cutoff), spans.filter_by(recording_id=id_)
                old = own.add_columns(Sighting.id).where(Sighting.end_seconds < reach, ~is_spared)
                rows = session.execute(old.where(~Sighting.is_open)).all()
                is_needed = _overlapping(rows, session.execute(own.join(CaseEntry)).all())
                ids = [row.id for row in compress(rows, ~is_needed)]
                delete_sightings(session, ids[:BATCH])
                _note(session, recording, len(ids[:BATCH]))
                if is_done := len(ids) <= BATCH:
                    _shorten(session, recording, reach)
            empty_discards(site)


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


def _expire_imports(site: Site, cutoff: datetime) -> None:
    """A file goes whole, by when it was imported. One imported in place stays on its disk."""
    own_jobs = Job.recording_id == Recording.id
    is_recent = exists().where(
        own_jobs, (Job.created_at > cutoff) | Job.status.in_(jobs.UNFINISHED)
    )
    in_case = select(CaseEntry).join(Sighting).where(Sighting.recording_id == Recording.id).exists()
    old = select(Recording).where(~IS_LIVE, Recording.is_complete, ~is_recent, ~in_case).limit(1)
    while True:
        with site.store.database.write() as session:
            if (recording := session.scalar(old)) is None:
                return
            ids = session.scalars(select(Sighting.id).filter_by(recording_id=recording.id)).all()
            delete_sightings(session, ids)
            _note(session, recording, len(ids))
            session.execute(delete(Job).filter_by(recording_id=recording.id))
            keys = recording.media_key, crop_folder(recording)
            session.add_all(Discard(media_key=key) for key in keys)
            session.delete(recording)
        empty_discards(site)


def _expire_history(site: Site, cutoff: datetime) -> None:
    has_alerts = exists().where(Alert.watch_id == Watch.id)
    with site.store.database.write() as session:
        session.execute(delete(Outage).where(Outage.ended_at < cutoff))
        ended = delete(Watch).where(Watch.ends_at < cutoff, ~has_alerts)
        for keys in session.scalars(ended.returning(Watch.picture_keys)).all():
            session.add_all(Discard(media_key=key) for key in keys)
    empty_discards(site)


def _note(session: Session, recording: Recording, count: int) -> None:
    if count or not recording.is_live:
        details = {
            "recording": recording.file_name,
            "camera": recording.camera.name,
            "sightings": count,
        }
        session.add(Event(actor="crosscam", action="retention", details=details))


def _delete_unused_segments(
    session: Session, recording: Recording, first: float, last: float
) -> None:
    spans = select(Segment.start_seconds, Segment.end_seconds, Segment.media_key)
    spans = spans.filter_by(recording_id=recording.id).where(Segment.sha256.is_not(None))
    if old := session.execute(spans.where(Segment.end_seconds.between(first, last))).all():
        seen = select(Sighting.start_seconds, Sighting.end_seconds)
        sightings = session.execute(seen.filter_by(recording_id=recording.id)).all()
        keys = [row.media_key for row in compress(old, ~_overlapping(old, sightings))]
        unused = delete(Segment).filter_by(recording_id=recording.id)
        session.execute(unused.where(Segment.media_key.in_(keys)))
        session.add_all(Discard(media_key=key) for key in keys)


def _overlapping(rows: Rows, sightings: Rows) -> NDArray[np.bool_]:
    """Say which rows meet a sighting's clip. Each row begins with its start and end."""
    own, seen = (np.reshape([row[:2] for row in each], (-1, 2)) for each in (rows, sightings))
    gaps = np.maximum(own[:, :1] - seen[:, 1], seen[:, 0] - own[:, 1:])
    return np.asarray((gaps <= MARGIN_SECONDS).any(1))


def _live_recordings(
    site: Site, since: float, cutoff: float, *which: ColumnElement[bool]
) -> Sequence[int]:
    is_begun = Recording.started_at.between(_moment(since), _moment(cutoff))
    with site.store.database.read() as session:
        return session.scalars(select(Recording.id).where(IS_LIVE, is_begun, *which)).all()


def _reach(recording: Recording, cutoff: float) -> float:
    """Return the second of a cutoff. The latest video may hold people who are not stored yet."""
    assert recording.started_at
    seconds = cutoff - recording.started_at.timestamp()
    return seconds if recording.is_complete else min(seconds, recording.seconds - 15)


def _moment(unix_time: float) -> datetime:
    return datetime.fromtimestamp(max(unix_time, 0), UTC)
