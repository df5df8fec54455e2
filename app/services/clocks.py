"""Putting times right after indexing. Each correction is recorded, and links people again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services.cameras import PATIENCE_SECONDS, named
from app.services.importing import start_by_name
from app.services.linking import link_pending
from app.services.sightings import fetch
from app.services.site import Site
from app.services.start_times import exactly_in_zone
from app.services.wording import full_time
from storage.schema import IS_LIVE, Camera, Correction, Event, Job, Recording, StartSource
from storage.timeline import retime

LARGEST_OFFSET_SECONDS = 100 * 366 * 86400
"""A recorder that loses its battery can be decades out."""
SLOWEST_RATE, FASTEST_RATE = 0.1, 240


def set_time_zone(site: Site, camera_name: str, zone: ZoneInfo, actor: str) -> None:
    """Times in file names are read again. Other starts already name a moment, and stay."""
    with _correcting(site) as (session, changed):
        camera = named(session, camera_name)
        _note(session, camera, f"Time zone changed from {camera.time_zone} to {zone.key}.", actor)
        camera.time_zone = zone.key
        changed += _recordings(session, camera)
        for recording in changed:
            _read_name_again(recording)


def set_offset(site: Site, camera_name: str, seconds: float, actor: str) -> None:
    with _correcting(site) as (session, changed):
        camera = named(session, camera_name)
        _note(session, camera, _change_offset(camera, seconds), actor)
        _drop_anchor(session, camera)
        changed += _recordings(session, camera)


def set_true_time(
    site: Site,
    recording_id: int,
    seconds: float,
    truth: datetime,
    *,
    whole_camera: bool,
    actor: str,
) -> None:
    """Take it that a frame was really recorded at a time. An unknown start is set for its file."""
    with _correcting(site) as (session, changed):
        recording = _imported(session, recording_id)
        camera, shown = recording.camera, recording.time_at(seconds)
        truth = exactly_in_zone(truth, ZoneInfo(camera.time_zone))
        text = f"{recording.file_name} at {seconds:g} s was really {truth.isoformat(' ')}."
        if whole_camera and shown:
            offset = camera.clock_offset_seconds + truth.timestamp() - shown.timestamp()
            text += f" {_change_offset(camera, round(offset, 3))}"
            _drop_anchor(session, camera)
            changed += _recordings(session, camera)
        else:
            text += f" Its start was {full_time(recording.time_at(0))}."
            elapsed = seconds * recording.time_scale + camera.clock_offset_seconds
            _start_at(recording, truth.astimezone(UTC) - timedelta(seconds=elapsed))
            changed.append(recording)
        recording.anchor_seconds, recording.anchors_camera = seconds, whole_camera and bool(shown)
        _note(session, camera, text, actor)


def stated_rate(recording: Recording) -> float | None:
    seconds = recording.seconds - sum(last - first for first, last in recording.gaps or ())
    return recording.frame_count / seconds if recording.is_complete and seconds else None


def set_frame_rate(
    site: Site, recording_id: int, rate: float, *, whole_camera: bool, actor: str
) -> None:
    """Each file's times stretch about its start, or about the frame whose time was given."""
    if not SLOWEST_RATE <= rate <= FASTEST_RATE:
        raise UserError(f"A frame rate is from {SLOWEST_RATE} to {FASTEST_RATE} a second.")
    with _correcting(site) as (session, changed):
        chosen = _imported(session, recording_id)
        camera = chosen.camera
        changed += _recordings(session, camera)
        stretched = changed if whole_camera else [chosen]
        which = f"All {len(stretched)} recordings" if len(stretched) > 1 else chosen.file_name
        text = f"{which}: really {rate:g} frames a second."
        for recording in stretched:
            if (stated := stated_rate(recording)) is None:
                raise UserError(f"{recording.file_name} is not fully indexed yet.")
            drift = recording.anchor_seconds * (stated / rate - recording.time_scale)
            if drift and recording.anchors_camera:
                text += f" {_change_offset(camera, round(camera.clock_offset_seconds - drift, 3))}"
            elif drift and recording.started_at:
                _start_at(recording, recording.started_at - timedelta(seconds=drift))
            recording.time_scale = stated / rate
        _note(session, camera, text, actor)


def move_recording(site: Site, recording_id: int, camera_name: str, actor: str) -> None:
    """It takes on the other camera's zone and clock offset, unless its start was given by hand."""
    with _correcting(site) as (session, changed):
        recording, camera = _imported(session, recording_id), named(session, camera_name)
        old = recording.camera
        known = {made.created_at for made in _corrections(session, camera.id)}
        for made in _corrections(session, old.id):
            if made.created_at not in known:
                text = f"On {old.name}: {made.description}"
                _note(session, camera, text, made.actor).created_at = made.created_at
        text = f"{recording.file_name} was moved from {old.name} to {camera.name}."
        _note(session, camera, text, actor)
        if recording.started_at and recording.start_source == StartSource.operator:
            shift = old.clock_offset_seconds - camera.clock_offset_seconds
            recording.started_at += timedelta(seconds=shift)
        recording.camera, recording.anchors_camera = camera, False
        _read_name_again(recording)
        changed.append(recording)


def corrections_of(site: Site, camera_id: int) -> Sequence[Correction]:
    with site.store.database.read() as session:
        return _corrections(session, camera_id)


def _corrections(session: Session, camera_id: int) -> Sequence[Correction]:
    own = select(Correction).filter_by(camera_id=camera_id)
    return session.scalars(own.order_by(Correction.id)).all()


@contextmanager
def _correcting(site: Site) -> Iterator[tuple[Session, list[Recording]]]:
    """Give a transaction, and a list for the recordings whose times it changes."""
    changed: list[Recording] = []
    with site.store.database.write() as session:
        yield session, changed
        for recording in changed:
            retime(session, recording)
            # A job that is cut off and resumed must not bring the old values back.
            session.execute(
                update(Job)
                .filter_by(recording_id=recording.id)
                .values(
                    camera_name=recording.camera.name,
                    started_at=recording.started_at,
                    start_source=recording.start_source,
                )
            )
    link_pending(site, seconds=PATIENCE_SECONDS)


def _recordings(session: Session, camera: Camera) -> Sequence[Recording]:
    return session.scalars(select(Recording).filter_by(camera_id=camera.id).where(~IS_LIVE)).all()


def _imported(session: Session, recording_id: int) -> Recording:
    if (recording := fetch(session, Recording, recording_id)).is_live:
        raise UserError("Live recordings take their times from this computer's clock.")
    return recording


def _drop_anchor(session: Session, camera: Camera) -> None:
    anchor = update(Recording).filter_by(camera_id=camera.id, anchors_camera=True)
    session.execute(anchor.values(anchor_seconds=0, anchors_camera=False))


def _start_at(recording: Recording, start: datetime) -> None:
    recording.started_at, recording.start_source = start, StartSource.operator


def _read_name_again(recording: Recording) -> None:
    if recording.start_source == StartSource.file_name:
        zone = ZoneInfo(recording.camera.time_zone)
        recording.started_at = start_by_name(recording.file_name, zone) or recording.started_at


def _change_offset(camera: Camera, seconds: float) -> str:
    if not abs(seconds) <= LARGEST_OFFSET_SECONDS:
        raise UserError("A clock's offset is at most 100 years.")
    before, camera.clock_offset_seconds = camera.clock_offset_seconds, seconds
    return f"Clock offset changed from {before:+.12g} s to {seconds:+.12g} s."


def _note(session: Session, camera: Camera, description: str, actor: str) -> Correction:
    session.add(correction := Correction(camera_id=camera.id, description=description, actor=actor))
    details = {"camera": camera.name, "correction": description}
    session.add(Event(actor=actor, action="correct-clock", details=details))
    return correction
