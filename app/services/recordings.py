"""Storing a recording and its sightings, in a way that is safe to repeat."""

import uuid

import cv2
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from app.services.linking import link_for
from app.services.site import Site
from reid.crops import Pixels
from storage import encoders, jobs
from storage.schema import Camera, Crop, Job, JobStatus, Link, Person, Recording, Sighting
from tracker.sightings import Sighting as Tracked

JPEG_QUALITY = 95


def start_recording(site: Site, claimed: Job, sha256: str) -> Recording:
    """Return an empty recording to fill, or the complete one that has the same bytes.

    What an unfinished attempt on these bytes has stored is discarded, whichever job made it.
    """
    media = site.store.media
    stamp = media.stamp(claimed.media_key) or ""
    with site.store.database.write() as session:
        job = jobs.renew(session, claimed)
        earlier = session.scalar(select(Recording).filter_by(sha256=sha256))
        if earlier and earlier.is_complete:
            if media.stamp(earlier.media_key) != earlier.media_stamp:
                earlier.media_key, earlier.media_stamp = job.media_key, stamp
            return earlier
        leftovers = discard_unfinished(session, job, earlier)
        camera = session.scalar(select(Camera).filter_by(name=job.camera_name))
        recording = Recording(
            camera=camera or Camera(name=job.camera_name, time_zone=site.settings.time_zone.key),
            file_name=job.file_name,
            media_key=job.media_key,
            sha256=sha256,
            media_stamp=stamp,
            started_at=job.started_at,
            start_source=job.start_source,
            detector=site.detector().name,
        )
        session.add(recording)
        session.flush()
        job.recording_id = recording.id
    for key in leftovers:
        media.delete(key)
    return recording


def discard_unfinished(session: Session, job: Job, other: Recording | None = None) -> list[str]:
    """Delete the job's own unfinished recording, and another. Return the media keys to delete."""
    own = session.get(Recording, job.recording_id) if job.recording_id else None
    leftovers = []
    for recording in {r for r in (own, other) if r and not r.is_complete}:
        for rival in session.scalars(select(Job).filter_by(recording_id=recording.id)):
            if rival is not job:
                jobs.release(rival, JobStatus.duplicate, "A later import of this file took over.")
                leftovers.append(rival.media_key)
        reset = update(Job).filter_by(recording_id=recording.id)
        session.execute(reset.values(recording_id=None, sighting_count=0, done_seconds=0))
        session.execute(delete(Sighting).filter_by(recording_id=recording.id))
        session.execute(delete(Person).where(Person.id.not_in(select(Link.person_id))))
        session.execute(delete(Recording).filter_by(id=recording.id))
        session.execute(delete(Camera).where(Camera.id.not_in(select(Recording.camera_id))))
        leftovers.append(_crop_folder(recording))
    return leftovers


def store_sighting(site: Site, claimed: Job, recording: Recording, tracked: Tracked) -> None:
    """Write files before rows, so that no row ever points at a missing file."""
    crops = []
    for crop in tracked.crops:
        key = f"{_crop_folder(recording)}/{uuid.uuid4().hex}.jpg"
        site.store.media.put(key, as_jpeg(crop.pixels))
        crops.append(
            Crop(seconds=crop.seconds, quality=crop.quality, media_key=key, vector=crop.vector)
        )
    with site.store.database.write() as session:
        jobs.renew(session, claimed).sighting_count += 1
        sighting = Sighting(
            recording_id=recording.id,
            start_seconds=tracked.start,
            end_seconds=tracked.end,
            encoder_id=encoders.require(session, site.encoder_file.sha256).id,
            vector=tracked.vector,
            boxes=tracked.boxes.tobytes(),
            crops=crops,
            link=link_for(site, session, recording, tracked),
        )
        session.add(sighting)


def _crop_folder(recording: Recording) -> str:
    return f"crops/{recording.id}-{recording.sha256[:16]}"


def as_jpeg(pixels: Pixels) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
