"""Sighting vectors in memory. This is a cache: it follows the database, and holds no truth."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session, joinedload, selectinload

from storage import encoders
from storage.columns import Vector
from storage.schema import Camera, Encoder, Recording, Sighting

_ROW = np.dtype([("id", "i8"), ("recording", "i8"), ("start", "f8"), ("end", "f8")])
_CHUNK = 5000


@dataclass(frozen=True)
class Scope:
    """Which sightings count. Times do not apply to recordings whose start is unknown."""

    cameras: Sequence[str] = ()
    after: datetime | None = None
    before: datetime | None = None


class VectorIndex:
    """Holds only the vectors of the store's current encoder."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._clear(turn=-1)

    def nearest(
        self, session: Session, query: Vector, scope: Scope, limit: int, min_score: float = -2
    ) -> list[tuple[Sighting, float]]:
        """Return the best sightings first, with their recordings and links, and their cosines."""
        rows, vectors = self._catch_up(session)
        if not len(rows):
            return []
        scores = vectors @ query
        candidates = np.flatnonzero((scores >= min_score) & _in_scope(session, rows, scope))
        found: list[tuple[Sighting, float]] = []
        # Rows deleted since they were cached drop out here, and the next best take their place.
        while candidates.size and (wanted := min(limit - len(found), _CHUNK, candidates.size)):
            order = candidates[np.argpartition(-scores[candidates], wanted - 1)]
            best, candidates = order[:wanted], order[wanted:]
            score_of = dict(zip(rows["id"][best].tolist(), scores[best].tolist(), strict=True))
            stored = select(Sighting).where(Sighting.id.in_(score_of))
            stored = stored.options(selectinload(Sighting.recording), joinedload(Sighting.link))
            found += [(sighting, score_of[sighting.id]) for sighting in session.scalars(stored)]
        return sorted(found, key=lambda pair: (-pair[1], pair[0].id))

    def _clear(self, turn: int) -> None:
        self._rows: NDArray[np.void] = np.empty(0, _ROW)
        self._vectors: Vector = np.empty((0, 0), np.float32)
        self._turn, self._count, self._newest, self._reembedded_through = turn, 0, 0, 0

    def _catch_up(self, session: Session) -> tuple[NDArray[np.void], Vector]:
        with self._lock:
            encoder = encoders.current(session)
            if encoder is None or encoder.turn < self._turn:
                return self._rows[:0], self._vectors[:0]
            if encoder.turn > self._turn:
                self._clear(encoder.turn)
            if encoder.reembedded_through > self._reembedded_through:
                passed = Sighting.id.between(
                    self._reembedded_through + 1, min(encoder.reembedded_through, self._newest)
                )
                self._load(session, encoder, passed, cached=self._rows["id"][: self._count])
                self._reembedded_through = encoder.reembedded_through
            self._load(session, encoder, Sighting.id > self._newest, cached=self._rows["id"][:0])
            return self._rows[: self._count], self._vectors[: self._count]

    def _load(
        self,
        session: Session,
        encoder: Encoder,
        wanted: ColumnElement[bool],
        cached: NDArray[np.int64],
    ) -> None:
        place = (Sighting.recording_id, Sighting.start_seconds, Sighting.end_seconds)
        query = select(Sighting.id, *place, Sighting.vector).filter_by(encoder_id=encoder.id)
        query = query.where(wanted).order_by(Sighting.id).execution_options(yield_per=_CHUNK)
        for chunk in session.execute(query).partitions():
            rows = np.array([row[:4] for row in chunk], _ROW)
            is_new = ~np.isin(rows["id"], cached)
            self._append(rows[is_new], np.stack([row[4] for row in chunk])[is_new])
            self._newest = max(self._newest, chunk[-1].id)

    def _append(self, rows: NDArray[np.void], vectors: Vector) -> None:
        start, end = self._count, self._count + len(rows)
        if end > len(self._rows):
            # Untouched pages of the larger arrays cost no memory.
            old_rows, old_vectors = self._rows[:start], self._vectors[:start]
            self._rows = np.empty(2 * end, _ROW)
            self._vectors = np.empty((2 * end, vectors.shape[1]), np.float32)
            if start:
                self._rows[:start], self._vectors[:start] = old_rows, old_vectors
        self._rows[start:end], self._vectors[start:end], self._count = rows, vectors, end


def _in_scope(session: Session, rows: NDArray[np.void], scope: Scope) -> NDArray[np.bool_]:
    inside = np.ones(len(rows), bool)
    if scope == Scope():
        return inside
    # Clocks are read afresh, so that correcting one never leaves this cache stale.
    clocks = select(Recording.id, Recording.started_at, Camera.clock_offset_seconds).join(Camera)
    if scope.cameras:
        clocks = clocks.where(Camera.name.in_(scope.cameras))
    origins = np.full(rows["recording"].max() + 1, np.nan)
    included = np.zeros(len(origins), bool)
    for recording, start, offset in session.execute(clocks.where(Recording.id < len(origins))):
        included[recording] = True
        origins[recording] = start.timestamp() + offset if start else np.nan
    inside &= included[rows["recording"]]
    # NaN fails both comparisons, so unknown starts stay in.
    if scope.after:
        inside &= ~(origins[rows["recording"]] + rows["end"] < scope.after.timestamp())
    if scope.before:
        inside &= ~(origins[rows["recording"]] + rows["start"] > scope.before.timestamp())
    return inside
