"""Storing a recording and its sightings, in a way that is safe to repeat."""

import uuid
from zoneinfo import ZoneInfo

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sqlalchemy import delete, exists, or_, select, update
from sqlalchemy.orm import Session

from app.services import linking
from app.services.deleting import delete_sightings, empty_discards
from app.services.importing import start_by_name
from app.services.pictures import as_jpeg
from app.services.site import Site
from reid.colours import clothing_colours, is_monochrome
from storage import encoders, jobs
from storage.schema import (
    Camera,
    CaseEntry,
    Correction,
    Crop,
    Discard,
    Feed,
    Job,
    JobStatus,
    Link,
    Person,
    Recording,
    Sighting,
    StartSource,
    Subject,
    TravelTime,
    Verdict,
)
from storage.timeline import retime, unix_time
from tracker.boxes import iou
from tracker.sightings import BOX, interpolate
from tracker.sightings import Sighting as Tracked

SAME_BOX_IOU, BOXES_AT_ONCE, SHORTEST_REST_SECONDS = 0.6, 9, 1.0


def start_recording(site: Site, claimed: Job, sha256: str) -> Recording:
    """Return the recording of these bytes: a new one, an unfinished one, or a complete one.

    An unfinished one keeps its sightings, because operators may already have used them.
    """
    media = site.store.media
    stamp = media.stamp(claimed.media_key) or ""
    # Shared media can be slow to answer, so it is asked only while no writer waits.
    with site.store.database.read() as session:
        known = session.scalar(select(Recording).filter_by(sha256=sha256, is_complete=True))
    has_moved = known is not None and media.stamp(known.media_key) != known.media_stamp
    with site.store.database.write() as session:
        job = jobs.renew(session, claimed)
        recording = session.scalar(select(Recording).filter_by(sha256=sha256))
        if recording and recording.is_complete:
            if has_moved:
                recording.media_key, recording.media_stamp = job.media_key, stamp
            return recording
        is_own = recording is not None and job.recording_id == recording.id
        if not is_own:
            discard_unfinished(session, job)
        if recording and not is_own and job.start_source != StartSource.operator:
            _keep_corrections(session, recording, job)
        recording = recording or Recording(sha256=sha256)
        _describe(site, session, recording, job)
        recording.media_stamp = stamp
        session.add(recording)
        session.flush()
        retime(session, recording)
        for rival in session.scalars(select(Job).filter_by(recording_id=recording.id)).all():
            if rival is not job:
                jobs.release(rival, JobStatus.duplicate, "A later import of this file took over.")
                rival.recording_id, rival.sighting_count, rival.done_seconds = None, 0, 0
                session.add(Discard(media_key=rival.media_key))
        job.recording_id = recording.id
        crops = select(Crop.sighting_id, Crop.media_key).join(Sighting)
        stored = session.execute(crops.where(Sighting.recording_id == recording.id)).all()
        job.sighting_count = len({sighting_id for sighting_id, _ in stored})
    if unused := media.keys_below(crop_folder(recording)) - {key for _, key in stored}:
        with site.store.database.write() as session:
            jobs.renew(session, claimed)  # Otherwise they may be another worker's new crops.
            session.add_all(Discard(media_key=key) for key in unused)
    empty_discards(site)
    return recording


def discard_unfinished(session: Session, job: Job) -> None:
    """Delete a job's unfinished recording, unless operators have used it."""
    recording = session.get(Recording, job.recording_id) if job.recording_id else None
    if recording is None or recording.is_complete:
        return
    own = select(Sighting.id).filter_by(recording_id=recording.id)
    uses = (exists().where(table.sighting_id.in_(own)) for table in (CaseEntry, Verdict, Subject))
    if session.scalar(select(or_(*uses))):
        return
    reset = update(Job).filter_by(recording_id=recording.id)
    session.execute(reset.values(recording_id=None, sighting_count=0, done_seconds=0))
    delete_sightings(session, session.scalars(own).all())
    session.execute(delete(Recording).filter_by(id=recording.id))
    users = [table.camera_id for table in (Recording, Correction, Feed)]
    users += [TravelTime.first_id, TravelTime.second_id]
    is_unused = [Camera.plan_x.is_(None), *(Camera.id.not_in(select(column)) for column in users)]
    session.execute(delete(Camera).where(Camera.id == recording.camera_id, *is_unused))
    session.add(Discard(media_key=crop_folder(recording)))


def unstored_parts(site: Site, recording: Recording, tracked: Tracked) -> list[Tracked]:
    """Leave out what an earlier attempt has stored of this pass, perhaps cut differently."""
    during = select(Sighting.boxes).filter_by(recording_id=recording.id)
    during = during.where(
        Sighting.start_seconds <= tracked.end, Sighting.end_seconds >= tracked.start
    )
    times, covered = tracked.boxes["seconds"], np.zeros(len(tracked.boxes), bool)
    with site.store.database.read() as session:
        for boxes in (np.frombuffer(packed, BOX) for packed in session.scalars(during)):
            overlaps = iou(interpolate(boxes, "seconds", times), tracked.boxes["xyxy"]).diagonal()
            shared = (times >= boxes["seconds"][0]) & (times <= boxes["seconds"][-1])
            covered |= shared & (overlaps >= SAME_BOX_IOU)
    # A moment's agreement is two people crossing, and a moment's disagreement is noise.
    around = sliding_window_view(np.pad(covered, BOXES_AT_ONCE // 2, "symmetric"), BOXES_AT_ONCE)
    covered = around.mean(1) > 0.5
    if not covered.any():
        return [tracked]
    runs = np.split(np.arange(len(times)), np.flatnonzero(np.diff(covered)) + 1)
    return [
        tracked.part(run[0], run[-1])
        for run in runs
        if not covered[run[0]] and times[run[-1]] - times[run[0]] >= SHORTEST_REST_SECONDS
    ]


def store_sightings(site: Site, claimed: Job, recording: Recording, found: list[Tracked]) -> None:
    """Write files before rows, so that no row ever points at a missing file.

    Each sighting is a person of its own until it has been linked.
    """
    sightings = [with_crops(site, crop_folder(recording), tracked) for tracked in found]
    with site.store.database.write() as session:
        jobs.renew(session, claimed).sighting_count += len(found)
        encoder = encoders.require(session, site.encoder_file.sha256)
        current = session.get_one(Recording, recording.id)  # Its clock may have been corrected.
        add_sightings(session, current, encoder.id, sightings)


def add_sightings(
    session: Session, recording: Recording, encoder_id: int, sightings: list[Sighting]
) -> None:
    people = [Person() for _ in sightings]
    session.add_all(people)
    session.flush()
    for sighting, person in zip(sightings, people, strict=True):
        sighting.recording_id, sighting.encoder_id = recording.id, encoder_id
        place_in_time(sighting, recording)
        sighting.link = Link(person_id=person.id, actor=linking.ACTOR, is_stale=True)
    session.add_all(sightings)


def place_in_time(sighting: Sighting, recording: Recording) -> None:
    sighting.starts_at = unix_time(recording, sighting.start_seconds)
    sighting.ends_at = unix_time(recording, sighting.end_seconds)


def _keep_corrections(session: Session, recording: Recording, job: Job) -> None:
    if session.scalar(select(exists().where(Correction.camera_id == recording.camera_id))):
        job.camera_name, job.file_name = recording.camera.name, recording.file_name
        job.started_at, job.start_source = recording.started_at, recording.start_source


def _describe(site: Site, session: Session, recording: Recording, job: Job) -> None:
    camera = session.scalar(select(Camera).filter_by(name=job.camera_name))
    camera = camera or Camera(name=job.camera_name, time_zone=site.settings.time_zone.key)
    if job.start_source == StartSource.file_name:  # The camera may have a zone of its own.
        job.started_at = start_by_name(job.file_name, ZoneInfo(camera.time_zone)) or job.started_at
    recording.camera, recording.detector = camera, site.detector().version
    recording.file_name, recording.media_key = job.file_name, job.media_key
    recording.started_at, recording.start_source = job.started_at, job.start_source


def with_crops(site: Site, folder: str, tracked: Tracked) -> Sighting:
    pixels = [crop.pixels for crop in tracked.crops]
    sighting = Sighting(
        start_seconds=tracked.start,
        end_seconds=tracked.end,
        vector=tracked.vector,
        boxes=tracked.boxes.tobytes(),
        is_monochrome=is_monochrome(pixels),
    )
    if not sighting.is_monochrome:
        sighting.upper_colours, sighting.lower_colours = map(int, clothing_colours(pixels))
    for crop in tracked.crops:
        key = f"{folder}/{uuid.uuid4().hex}.jpg"
        site.store.media.put(key, as_jpeg(crop.pixels))
        sighting.crops.append(
            Crop(seconds=crop.seconds, quality=crop.quality, media_key=key, vector=crop.vector)
        )
    return sighting


def crop_folder(recording: Recording) -> str:
    return f"crops/{recording.id}-{recording.sha256[:16]}"
