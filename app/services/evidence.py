"""The pictures and clips that show a sighting, or any moment of a recording."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import PurePosixPath

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services.sightings import Seen, fetch, in_order
from app.services.site import Site
from reid.crops import Pixels
from reid.photos import read_photo
from storage.schema import Recording, Segment, Sighting
from storage.timeline import next_picture
from tracker.clips import LONGEST_SECONDS, PREVIEW, Clip, clip_span
from tracker.frames import Geometry
from tracker.live.segmented import SegmentedVideo
from tracker.sightings import BOX
from tracker.video import UnreadableVideo, VideoFile


def best_crop(site: Site, sighting_id: int) -> bytes:
    """An open sighting's crops can be replaced between the two reads, so they are tried twice."""
    for _ in range(2):
        with site.store.database.read() as session:
            crops = fetch(session, Sighting, sighting_id).crops
        with suppress(IndexError, FileNotFoundError):
            return site.store.media.read(crops[0].media_key)
    raise UserError(f"The picture of sighting {sighting_id} is missing from the media.")


def best_view(site: Site, sighting_id: int) -> Pixels:
    return read_photo(BytesIO(best_crop(site, sighting_id)), f"Sighting {sighting_id}")


def sighting_clip(site: Site, sighting_id: int) -> Clip:
    with site.store.database.read() as session:
        sighting = fetch(session, Sighting, sighting_id)
        span = clip_span(sighting.start_seconds, sighting.end_seconds, sighting.crops[0].seconds)
        clip = clip_of(site, session, sighting.recording, span)
        return replace(clip, boxes=np.frombuffer(sighting.boxes, BOX))


def footage_clip(site: Site, recording_id: int, seconds: float) -> Clip:
    with site.store.database.read() as session:
        recording = fetch(session, Recording, recording_id)
        if not 0 <= seconds < recording.seconds:
            raise UserError(f"{recording.file_name} has no footage at {seconds:g} s.")
        seconds = next_picture(recording, seconds)
        if later := segments_during(session, recording, (seconds, recording.seconds)):
            seconds = max(seconds, later[0].start_seconds)
        span = seconds, min(seconds + LONGEST_SECONDS, recording.seconds)
        return clip_of(site, session, recording, span)


def segments_during(
    session: Session, recording: Recording, span: tuple[float, float]
) -> Sequence[Segment]:
    own = select(Segment).filter_by(recording_id=recording.id).order_by(Segment.start_seconds)
    is_unfinished = Segment.sha256.is_(None)
    during = (Segment.end_seconds > span[0]) | is_unfinished, Segment.start_seconds <= span[1]
    return session.scalars(own.where(*during).execution_options(populate_existing=True)).all()


def seen_during(site: Site, recording_id: int, span: tuple[float, float]) -> list[Seen]:
    during = (Sighting.start_seconds <= span[1]) & (Sighting.end_seconds >= span[0])
    with site.store.database.read() as session:
        return in_order(session, during & (Sighting.recording_id == recording_id))


def still(site: Site, recording_id: int, seconds: float) -> tuple[float, Pixels]:
    """Return the first frame from a time on, and its own time."""
    clip = footage_clip(site, recording_id, seconds)
    with reading("The recording"):
        frame = next(clip.frames(PREVIEW.rate * 100))
    return frame.seconds, clip.draw(frame, PREVIEW.longest_side)


def heat_map(site: Site, crop: Pixels) -> Pixels:
    from reid import sheets  # It needs PyTorch, which takes seconds to import.

    return sheets.heat_map(site.encoder_network, crop)


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableVideo as error:
        raise UserError(f"{name} cannot be read: {error}.") from error


def clip_of(site: Site, session: Session, recording: Recording, span: tuple[float, float]) -> Clip:
    media = site.store.media
    if recording.is_live:
        segments = segments_during(session, recording, span)
        if not (segments and recording.geometry):
            raise UserError("This video was not recorded, or retention has deleted it.")
        height, width, turns = recording.geometry
        files = [(each.start_seconds, media.source(each.media_key)) for each in segments]
        suffix = PurePosixPath(segments[0].media_key).suffix
        return Clip(SegmentedVideo(files, suffix, Geometry((height, width), turns)), None, span)
    key = recording.media_key
    if media.stamp(key) != recording.media_stamp:
        raise UserError(
            f"{media.describe(key)} has been moved or changed since it was indexed. "
            "Import the original again from where it is now, and its clips will play."
        )
    with reading(recording.file_name):
        return Clip(VideoFile(media.source(key)), recording.seek_table, span, recording.time_scale)
