"""The picture and the clip that show a sighting."""

import hashlib
from pathlib import Path

import numpy as np
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services.site import Site
from storage.schema import Sighting
from tracker.clips import clip_span, write_clip
from tracker.sightings import BOX
from tracker.video import UnreadableVideo, VideoFile

CLIPS_KEPT = 200
LARGEST_ID = 2**63 - 1


def best_crop(site: Site, sighting_id: int) -> Path:
    with site.store.database.read() as session:
        return site.store.media.path(_sighting(session, sighting_id).crops[0].media_key)


def clip(site: Site, sighting_id: int) -> Path:
    """Render the clip on first request, and keep the most recent ones."""
    media = site.store.media
    with site.store.database.read() as session:
        sighting = _sighting(session, sighting_id)
        recording, boxes = sighting.recording, sighting.boxes
        seek_table = recording.seek_table
        span = clip_span(sighting.start_seconds, sighting.end_seconds, sighting.crops[0].seconds)
    # Named for what it shows, since another database may give the same id to someone else.
    shown = hashlib.sha256(recording.sha256.encode() + boxes + (seek_table or b""))
    key = f"clips/{shown.hexdigest()}.mp4"
    if media.path(key).exists():
        return media.path(key)
    source = media.path(recording.media_key)
    if media.stamp(recording.media_key) != recording.media_stamp:
        raise UserError(
            f"{source} has been moved or changed since it was indexed. "
            "Import the original again from where it is now, and its clips will play."
        )
    try:
        with media.writing(key) as target:
            write_clip(VideoFile(source), np.frombuffer(boxes, BOX), span, target, seek_table)
    except UnreadableVideo as error:
        raise UserError(f"{recording.file_name} cannot be read: {error}.") from error
    media.keep_newest("clips", CLIPS_KEPT)
    return media.path(key)


def _sighting(session: Session, sighting_id: int) -> Sighting:
    sighting = session.get(Sighting, sighting_id) if sighting_id <= LARGEST_ID else None
    if sighting is None:
        raise UserError(f"There is no sighting {sighting_id}.")
    return sighting
