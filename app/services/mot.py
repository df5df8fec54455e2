"""A camera's sightings as MOTChallenge rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services.site import Site
from storage.schema import IS_LIVE, Camera, Event, Link, Recording, Sighting
from tracker.boxes import to_ltwh
from tracker.sightings import BOX, interpolate

ROW_FORMAT = "%d,%d,%.1f,%.1f,%.1f,%.1f,1,-1,-1,-1"


def export_mot(site: Site, camera: str, target: Path, *, by_person: bool, actor: str) -> int:
    """Write a row per person and source frame, and return how many.

    Frame numbers run on through the camera's recordings, in order of their start.
    """
    own = select(Recording).where(Recording.camera.has(Camera.name == camera))
    own = own.where(Recording.is_complete | ~IS_LIVE)
    with site.store.database.read() as session:
        order = Recording.started_at.nulls_last(), Recording.id
        recordings = session.scalars(own.order_by(*order)).all()
        if not recordings:
            raise UserError(f"There is no camera named {camera}.")
        if not all(recording.is_complete for recording in recordings):
            raise UserError(f"Camera {camera} is not fully indexed yet.")
        written = earlier_frames = 0
        with target.open("w") as file:
            for recording in recordings:
                rows = np.concatenate([np.empty((0, 6)), *_rows(session, recording, by_person)])
                rows[:, 0] += earlier_frames
                np.savetxt(file, rows[np.lexsort((rows[:, 1], rows[:, 0]))], ROW_FORMAT)
                written, earlier_frames = (
                    written + len(rows),
                    earlier_frames + recording.frame_count,
                )
    with site.store.database.write() as session:
        session.add(Event(actor=actor, action="export-mot", details={"camera": camera}))
    return written


def _rows(session: Session, recording: Recording, by_person: bool) -> Iterator[NDArray[np.float64]]:
    tracks = select(Link.person_id if by_person else Link.sighting_id, Sighting.boxes).join(
        Sighting
    )
    for track_id, packed in session.execute(tracks.where(Sighting.recording_id == recording.id)):
        boxes = np.frombuffer(packed, BOX)
        frames = np.arange(boxes["frame"][0], boxes["frame"][-1] + 1)
        ltwh = to_ltwh(interpolate(boxes, "frame", frames))
        yield np.column_stack([frames, np.full(len(frames), track_id), ltwh])
