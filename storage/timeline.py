"""The true times of sightings, which follow from their recording's and camera's clocks."""

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from storage.schema import Link, Recording, Sighting


def unix_time(recording: Recording, seconds: float) -> float | None:
    moment = recording.time_at(seconds)
    return moment.timestamp() if moment else None


def stretches(seconds: float, gaps: list[list[float]] | None) -> list[tuple[float, float]]:
    """Return the parts of a recording that have pictures."""
    parts, reached = [], 0.0
    for first, last in sorted(gaps or ()):
        parts += [(reached, first)] * (first > reached)
        reached = max(reached, last)
    return parts + [(reached, seconds)] * (seconds >= reached)


def next_picture(recording: Recording, seconds: float) -> float:
    """Move a time that falls in a gap to where the gap ends."""
    return next((end for start, end in recording.gaps or () if start <= seconds < end), seconds)


def retime(session: Session, recording: Recording) -> None:
    """Call this after any change to a recording's clock or camera."""
    origin, scale = unix_time(recording, 0), recording.time_scale
    own = Sighting.recording_id == recording.id
    session.execute(
        update(Sighting)
        .where(own)
        .values(
            starts_at=None if origin is None else origin + scale * Sighting.start_seconds,
            ends_at=None if origin is None else origin + scale * Sighting.end_seconds,
        )
    )
    mark_stale(session, own)


def mark_stale(session: Session, sightings: ColumnElement[bool]) -> None:
    """Have some sightings linked again."""
    chosen = Link.sighting_id.in_(select(Sighting.id).where(sightings))
    session.execute(update(Link).where(chosen).values(is_stale=True))
