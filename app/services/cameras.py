"""Cameras' names, their recordings, and how long it takes to get from one to another."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services.importing import MAX_CAMERA_NAME
from app.services.linking import link_pending
from app.services.sightings import fetch
from app.services.site import Site
from app.services.wording import checked_text, full_time
from storage.schema import Camera, Event, Feed, Job, Recording, Sighting, TravelTime
from storage.timeline import mark_stale, stretches, unix_time

PATIENCE_SECONDS = 3
"""How long an operator waits for people to be linked again. The worker does the rest."""
NEARLY_SECONDS = 60
"""Times are picked to the minute, so footage that starts within one counts."""
LONGEST_TRAVEL_SECONDS = 86400


def all_cameras(site: Site) -> Sequence[Camera]:
    with site.store.database.read() as session:
        return session.scalars(select(Camera).order_by(Camera.name)).all()


def camera_names(site: Site) -> list[str]:
    """List the cameras that have recordings."""
    in_use = select(Camera.name).where(exists().where(Recording.camera_id == Camera.id))
    with site.store.database.read() as session:
        return list(session.scalars(in_use.order_by(Camera.name)))


def labelled(recordings: Sequence[Recording]) -> dict[int, str]:
    """Name recordings so that two files of one name can be told apart."""
    counts = Counter(recording.file_name for recording in recordings)
    return {
        r.id: r.file_name + f" (recording {r.id})" * (counts[r.file_name] > 1) for r in recordings
    }


def recording_numbered(site: Site, recording_id: int) -> Recording:
    with site.store.database.read() as session:
        return fetch(session, Recording, recording_id)


def named(session: Session, name: str) -> Camera:
    if (camera := session.scalar(select(Camera).filter_by(name=name))) is None:
        raise UserError(f"There is no camera named {name}.")
    return camera


def recordings_of(site: Site, camera: str) -> Sequence[Recording]:
    with site.store.database.read() as session:
        own = select(Recording).filter_by(camera_id=named(session, camera).id)
        return session.scalars(own.order_by(Recording.started_at.nulls_last(), Recording.id)).all()


def footage_at(site: Site, camera: str, moment: datetime) -> tuple[int, float]:
    """Return the recording that holds a time, and the second in it."""
    resumptions = []
    for recording in recordings_of(site, camera):
        if (origin := unix_time(recording, 0)) is not None:
            seconds = (moment.timestamp() - origin) / recording.time_scale
            for first, last in stretches(recording.seconds, recording.gaps):
                wait = (first - seconds) * recording.time_scale
                if seconds < last and wait < NEARLY_SECONDS:
                    return recording.id, max(first, seconds)
                if wait > 0:
                    resumptions.append((wait, recording.time_at(first)))
    again = f" It resumes at {full_time(min(resumptions)[1])}." if resumptions else ""
    raise UserError(f"{camera} has no footage at {full_time(moment)}.{again}")


def rename(site: Site, camera_id: int, name: str, actor: str) -> str:
    name = checked_text(name, "A camera's name", MAX_CAMERA_NAME, 1)
    with site.store.database.write() as session:
        camera = fetch(session, Camera, camera_id)
        if session.scalar(select(Camera.id).where(Camera.name == name, Camera.id != camera_id)):
            raise UserError(f"There is already a camera named {name}. Move the recordings to it.")
        if session.scalar(select(Feed.is_from_config).filter_by(camera_id=camera_id)):
            raise UserError(f"{camera.name} is set up in config.toml, which finds it by its name.")
        session.execute(update(Job).filter_by(camera_name=camera.name).values(camera_name=name))
        session.add(Event(actor=actor, action="rename", details={"from": camera.name, "to": name}))
        camera.name = name
    return name


def travel_times(site: Site, camera_id: int) -> dict[int, float]:
    """Map other cameras' ids to the least seconds from this one."""
    with site.store.database.read() as session:
        return {
            time.first_id + time.second_id - camera_id: time.seconds
            for time in session.scalars(select(TravelTime))
            if camera_id in (time.first_id, time.second_id)
        }


def set_travel_time(site: Site, one: int, other: int, seconds: float, actor: str) -> None:
    """Zero lifts the rule, as cameras that overlap need."""
    if one == other or not 0 <= seconds <= LONGEST_TRAVEL_SECONDS:
        raise UserError("A travel time is between two cameras, and from zero to one day.")
    first, second = sorted((one, other))
    with site.store.database.write() as session:
        names = [fetch(session, Camera, id_).name for id_ in (first, second)]
        session.execute(delete(TravelTime).filter_by(first_id=first, second_id=second))
        if seconds:
            session.add(TravelTime(first_id=first, second_id=second, seconds=seconds))
        theirs = select(Recording.id).filter_by(camera_id=first)
        mark_stale(session, Sighting.recording_id.in_(theirs))
        details = {"cameras": names, "seconds": seconds}
        session.add(Event(actor=actor, action="travel-time", details=details))
    link_pending(site, seconds=PATIENCE_SECONDS)
