"""Storing a live recording while it grows, and finishing one whose worker died."""

import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from app.services.deleting import empty_discards
from app.services.feed_states import is_running
from app.services.site import Site
from app.services.wording import full_time
from storage.media import LIVE, sha256_of
from storage.schema import (
    IS_LIVE,
    Camera,
    Crop,
    Discard,
    Feed,
    Recording,
    Segment,
    Sighting,
    StartSource,
)
from storage.timeline import mark_stale
from tracker.frames import Frame, Geometry
from tracker.live.recorder import Written, is_segment, start_of
from tracker.video import UnreadableVideo, VideoFile

UNANALYSED_SECONDS = 5
"""A longer stretch without an analysed frame does not count as watched."""


@dataclass
class Take:
    """A live recording as its camera's threads know it."""

    origin: float
    """The Unix time of its second zero."""
    is_masked: bool
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    segments: list[Written] = field(default_factory=list)
    received_seconds: float = 0
    analysed_seconds: float = 0
    holes: list[list[float]] = field(default_factory=list)
    frame_count: int = 0
    geometry: Geometry | None = None
    is_over: bool = False
    recording_id: int | None = None
    segments_stored: int = 0
    segments_sent: int = 0
    """To the shared media, if there is any."""
    segments_cleared: int = 0
    sent_seconds: float = 0

    @property
    def folder(self) -> str:
        return f"{LIVE}/{self.token}"

    def note_analysed(self, frame: Frame) -> None:
        if frame.seconds - self.analysed_seconds > UNANALYSED_SECONDS:
            self.holes.append([self.analysed_seconds, frame.seconds])
        self.analysed_seconds, self.frame_count = frame.seconds, frame.number
        self.geometry = frame.geometry


def segment_rows(take: Take) -> list[Segment]:
    """Describe the segments that have changed. Hashing is slow, so no transaction may be open."""
    return [_row(take.folder, written) for written in take.segments[take.segments_stored :]]


def store_take(
    site: Site, session: Session, feed: Feed, take: Take, segments: list[Segment], is_over: bool
) -> Recording:
    recording = session.get(Recording, take.recording_id) if take.recording_id else None
    if recording is None:
        camera = session.get_one(Camera, feed.camera_id)
        start = datetime.fromtimestamp(take.origin, UTC)
        recording = Recording(camera=camera, started_at=start, start_source=StartSource.live)
        recording.file_name = f"Live from {full_time(start.astimezone(ZoneInfo(camera.time_zone)))}"
        recording.media_key, recording.sha256 = take.folder, take.token
        recording.media_stamp, recording.detector = feed.claim or "", site.detector().version
        recording.is_masked = take.is_masked
        session.add(recording)
    if take.geometry:
        recording.geometry = [*take.geometry.size, take.geometry.quarter_turns]
        recording.seconds = min(take.received_seconds, take.analysed_seconds + UNANALYSED_SECONDS)
    recording.frame_count, recording.is_complete = take.frame_count, is_over
    recording.holes = take.holes.copy() or None
    session.flush()
    _merge(session, recording, segments)
    return recording


def finish_abandoned(site: Site, own_claims: Collection[str]) -> int:
    """Adopt what a dead worker had written since its last commit, and say how many there were."""
    is_claimed = exists().where(Feed.claim == Recording.media_stamp, is_running())
    abandoned = select(Recording).where(IS_LIVE, ~Recording.is_complete, ~is_claimed)
    with site.store.database.read() as session:
        recordings = session.scalars(
            abandoned.where(Recording.media_stamp.not_in(own_claims))
        ).all()
    for recording in recordings:
        _finish(site, recording)
    return len(recordings)


def close_sightings(session: Session, recording: Recording) -> None:
    is_open = (Sighting.recording_id == recording.id) & Sighting.is_open
    mark_stale(session, is_open)
    session.execute(update(Sighting).where(is_open).values(is_open=False))


def crop_folder(recording_key: str) -> str:
    return f"{recording_key}/crops"


def found_segment(site: Site, key: str) -> Segment:
    """Describe a segment from its file alone."""
    media, start = site.store.media, start_of(Path(key))
    segment = Segment(start_seconds=start, end_seconds=start, media_key=key)
    with suppress(UnreadableVideo):
        for frame in VideoFile(media.source(key)).frames():
            segment.end_seconds = start + frame.seconds
    segment.size, segment.sha256 = media.size(key), media.sha256(key)
    return segment


def discard_unused_crops(session: Session, ended: Recording, stored: set[str]) -> None:
    used = select(Crop.media_key).join(Sighting).where(Sighting.recording_id == ended.id)
    session.add_all(Discard(media_key=key) for key in stored - set(session.scalars(used)))


def _finish(site: Site, abandoned: Recording) -> None:
    whole = select(Segment.media_key).where(Segment.sha256.is_not(None))
    with site.store.database.read() as session:
        done = set(session.scalars(whole.filter_by(recording_id=abandoned.id)))
    unfinished = sorted(site.store.media.keys_below(abandoned.media_key) - done)
    segments = [found_segment(site, key) for key in unfinished if is_segment(Path(key))]
    crops = site.store.media.keys_below(crop_folder(abandoned.media_key))
    with site.store.database.write() as session:
        recording = session.get_one(Recording, abandoned.id)
        if recording.is_complete:  # Another machine was first, and may have had more of it.
            return
        _merge(session, recording, segments)
        # The rest are on a machine that is gone. It stores them again if it comes back.
        session.execute(delete(Segment).filter_by(recording_id=recording.id, sha256=None))
        ends = (min(s.end_seconds, recording.seconds + UNANALYSED_SECONDS) for s in segments)
        recording.seconds, recording.is_complete = max([recording.seconds, *ends]), True
        close_sightings(session, recording)
        discard_unused_crops(session, recording, crops)
    empty_discards(site)


def _row(folder: str, written: Written) -> Segment:
    is_closed, key = written.is_closed, f"{folder}/{written.path.name}"
    segment = Segment(start_seconds=start_of(written.path), end_seconds=written.end, media_key=key)
    is_there = written.path.is_file()
    segment.size = written.path.stat().st_size if is_there else 0
    segment.sha256 = (sha256_of(written.path) if is_there else "") if is_closed else None
    return segment


def _merge(session: Session, recording: Recording, segments: list[Segment]) -> None:
    for segment in segments:
        if segment.sha256 != "":  # A full disk kept its file from being made.
            segment.recording_id = recording.id
            session.merge(segment)
