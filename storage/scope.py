"""Camera and time filters, applied to many sightings at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, String, and_, cast, func, or_, select
from sqlalchemy.orm import Session

from storage.schema import CLOCK_OFFSET, Camera, Recording, Sighting

BEYOND_ANY_LENGTH_SECONDS = 3600
"""No sighting is this long, which lets a filter on its end use the index on its start."""
_OUTSIDE, _INSIDE, _ACROSS = range(3)


@dataclass(frozen=True)
class Scope:
    """Which sightings count. Times do not apply to recordings whose start is unknown."""

    cameras: Sequence[str] = ()
    after: datetime | None = None
    before: datetime | None = None
    needs_time: bool = False
    """Leave those recordings out instead."""

    def holds(self, sighting: Sighting) -> bool:
        """Apply the filters to one sighting."""
        if self.cameras and sighting.recording.camera.name not in self.cameras:
            return False
        start, end = sighting.starts_at, sighting.ends_at
        is_early = self.after and end is not None and end < self.after.timestamp()
        is_late = self.before and start is not None and start > self.before.timestamp()
        return not (is_early or is_late)

    def during(self, session: Session) -> ColumnElement[bool]:
        """Give the time range in SQL, which no sighting with an unknown time meets."""
        start = Sighting.starts_at
        touches = start <= self.before.timestamp() if self.before else start.is_not(None)
        if self.after:
            slowest = session.scalar(select(func.max(Recording.time_scale))) or 1
            after = self.after.timestamp()
            earliest = after - BEYOND_ANY_LENGTH_SECONDS * slowest
            touches = and_(touches, start >= earliest, Sighting.ends_at >= after)
        return touches


@dataclass(frozen=True)
class Spans:
    """Where sightings lie in their recordings, as parallel arrays."""

    recordings: NDArray[np.int64]
    seconds: NDArray[np.float64]
    """Starts and ends, as `(count, 2)`."""
    last_recording: int
    latest_end: float


def in_scope(session: Session, spans: Spans, scope: Scope) -> NDArray[np.bool_]:
    """Clocks are read afresh each time, so that correcting one leaves no cache stale."""
    if not (scope.cameras or scope.after or scope.before or scope.needs_time):
        return np.ones(len(spans.recordings), bool)
    cameras = [Camera.name.in_(scope.cameras)] if scope.cameras else []
    offset, start = Camera.clock_offset_seconds, Recording.started_at
    least, most = session.execute(select(func.min(offset), func.max(offset)).where(*cameras)).one()
    # Live recordings have no offset.
    earliest, latest = timedelta(seconds=min(least or 0, 0)), timedelta(seconds=max(most or 0, 0))
    is_timed = scope.after or scope.before
    slowest = session.scalar(select(func.max(Recording.time_scale))) if is_timed else 1
    length = timedelta(seconds=spans.latest_end * (slowest or 1))

    # The database sorts whole recordings, so that only those at an edge of the range are read.
    touching, within = [], []
    if scope.after:
        touching.append(start >= scope.after.astimezone(UTC) - latest - length)
        within.append(start >= scope.after.astimezone(UTC) - earliest)
    if scope.before:
        touching.append(start <= scope.before.astimezone(UTC) - earliest)
        within.append(start <= scope.before.astimezone(UTC) - latest - length)
    known = select(Recording.id).join(Camera).where(Recording.id <= spans.last_recording, *cameras)
    known = known.where(start.is_not(None)) if scope.needs_time else known
    states = np.full(spans.last_recording + 1, _OUTSIDE, np.uint8)
    whole = known.where(or_(start.is_(None), and_(True, *within)))
    # One string is several times quicker to fetch than thousands of rows.
    listed = whole.with_only_columns(func.aggregate_strings(cast(Recording.id, String), " "))
    states[np.fromstring(session.scalar(listed) or "", np.intp, sep=" ")] = _INSIDE
    origins, scales = np.zeros((2, len(states)))
    if within:
        edges = known.add_columns(start, CLOCK_OFFSET, Recording.time_scale).where(
            *touching, ~and_(*within)
        )
        for recording, started_at, clock_offset, scale in session.execute(edges):
            states[recording], origins[recording] = _ACROSS, started_at.timestamp() + clock_offset
            scales[recording] = scale

    state = states.take(spans.recordings)
    inside: NDArray[np.bool_] = state != _OUTSIDE
    across = np.flatnonzero(state == _ACROSS)
    theirs = spans.recordings[across, None]
    times = origins[theirs] + scales[theirs] * spans.seconds[across]
    if scope.after:
        inside[across[times[:, 1] < scope.after.timestamp()]] = False
    if scope.before:
        inside[across[times[:, 0] > scope.before.timestamp()]] = False
    return inside
