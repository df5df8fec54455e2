"""Sighting vectors in memory. This is a cache: it follows the database, and holds no truth."""

import threading
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from sqlalchemy import ColumnElement, LargeBinary, select, type_coerce
from sqlalchemy.orm import Session, joinedload

from storage import encoders
from storage.columns import HALF, Vector
from storage.compact_vectors import CompactVectors, encoding_fingerprint, with_rows
from storage.schema import Encoder, Sighting
from storage.scope import Scope, Spans, in_scope

UNSAVED_ROWS = 20_000
"""Reading rows is slow, so after this many the index is saved for the next process."""
_CHUNK = 2000
_SPARE = 4
"""Fetched beyond the limit, since exact scores can swap near ties."""


class VectorIndex:
    """Holds only the vectors of the store's current encoder."""

    def __init__(self, snapshot: Path) -> None:
        self._snapshot, self._lock = snapshot, threading.Lock()
        self._clear(turn=-1)

    def _clear(self, turn: int) -> None:
        self._ids, self._recordings = np.empty(0, np.int64), np.empty(0, np.int64)
        self._seconds, self._vectors = np.empty((0, 2)), CompactVectors()
        self._turn, self._count, self._newest, self._reembedded_through = turn, 0, 0, 0
        self._last_recording, self._latest_end, self._saved_count = 0, 0.0, 0

    def nearest(
        self, session: Session, query: Vector, scope: Scope, limit: int
    ) -> list[tuple[Sighting, float]]:
        """Return the best sightings first, with their recordings and links, and their cosines."""
        ids, spans, vectors = self.catch_up(session)
        among, wanted = in_scope(session, spans, scope), limit + _SPARE
        found: list[tuple[Sighting, float]] = []
        # Rows deleted since they were cached drop out here, and the next best take their place.
        while len(found) < limit and among.any():
            places = vectors.best(query, among, wanted)
            among[places], wanted = False, 2 * wanted
            for start in range(0, len(places), _CHUNK):
                chunk = ids[places[start : start + _CHUNK]].tolist()
                stored = (
                    select(Sighting).join(Encoder).where(Sighting.id.in_(chunk), Encoder.is_current)
                )
                stored = stored.options(joinedload(Sighting.recording), joinedload(Sighting.link))
                found += [(s, float(s.vector @ query)) for s in session.scalars(stored)]
        found.sort(key=lambda pair: (-pair[1], pair[0].id))
        return found[:limit]

    def catch_up(self, session: Session) -> tuple[NDArray[np.int64], Spans, CompactVectors]:
        """Read what has been stored or re-embedded since the last call."""
        with self._lock:
            encoder = encoders.current(session)
            if encoder and encoder.turn != self._turn:
                self._clear(encoder.turn)
                self._restore(session, encoder)
            if encoder:
                if (reached := encoder.reembedded_through) > self._reembedded_through:
                    passed = Sighting.id.between(
                        self._reembedded_through + 1, min(reached, self._newest)
                    )
                    self._load(session, encoder, passed, cached=self._ids[: self._count])
                    self._reembedded_through = reached
                self._load(session, encoder, Sighting.id > self._newest, cached=self._ids[:0])
                if self._count - self._saved_count >= max(UNSAVED_ROWS, self._count // 20):
                    self._save(session, encoder)
            used = slice(self._count)
            spans = Spans(
                self._recordings[used], self._seconds[used], self._last_recording, self._latest_end
            )
            return self._ids[used], spans, self._vectors

    def _save(self, session: Session, encoder: Encoder) -> None:
        used, self._saved_count = slice(self._count), self._count
        arrays = self._vectors.arrays() | {
            "ids": self._ids[used],
            "recordings": self._recordings[used],
            "seconds": self._seconds[used],
            "marks": np.array([self._newest, self._reembedded_through]),
        }
        unfinished = self._snapshot.with_suffix(".partial")
        # Neither a full disk nor another process that is saving may stop a search.
        with suppress(OSError, SafetensorError), FileLock(f"{self._snapshot}.lock", timeout=0):
            whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
            try:
                save_file(whole, unfinished, {"of": _identity(session, encoder, self._newest)})
                unfinished.replace(self._snapshot)
            finally:
                unfinished.unlink(missing_ok=True)

    def _restore(self, session: Session, encoder: Encoder) -> None:
        with suppress(OSError, SafetensorError), safe_open(self._snapshot, "numpy") as saved:
            newest, reembedded_through = saved.get_tensor("marks").tolist()
            is_ours = saved.metadata()["of"] == _identity(session, encoder, newest)
            if is_ours and reembedded_through <= encoder.reembedded_through:
                arrays = {name: saved.get_tensor(name) for name in saved.keys()}  # noqa: SIM118
                self._vectors.restore(arrays)
                self._ids, self._recordings = arrays["ids"], arrays["recordings"]
                self._seconds, self._latest_end = arrays["seconds"], arrays["seconds"].max()
                self._newest, self._reembedded_through = newest, reembedded_through
                self._last_recording = int(self._recordings.max())
                self._count = self._saved_count = len(self._ids)

    def _load(
        self,
        session: Session,
        encoder: Encoder,
        wanted: ColumnElement[bool],
        cached: NDArray[np.int64],
    ) -> None:
        place = (Sighting.recording_id, Sighting.start_seconds, Sighting.end_seconds)
        query = select(Sighting.id, *place, type_coerce(Sighting.vector, LargeBinary))
        query = query.where(Sighting.encoder_id == encoder.id, wanted).order_by(Sighting.id)
        result = session.connection().execute(query.execution_options(yield_per=_CHUNK))
        for chunk in result.partitions():
            ids, recordings, starts, ends, blobs = zip(*chunk, strict=True)
            new, start = ~np.isin(ids, cached), self._count
            self._vectors.append(np.frombuffer(b"".join(blobs), HALF).reshape(len(ids), -1)[new])
            self._ids = with_rows(self._ids, start, np.array(ids)[new])
            self._recordings = with_rows(self._recordings, start, np.array(recordings)[new])
            self._seconds = with_rows(self._seconds, start, np.array([starts, ends]).T[new])
            self._count += int(new.sum())
            self._newest = max(self._newest, ids[-1])
            self._last_recording = max(self._last_recording, *recordings)
            self._latest_end = max(self._latest_end, *ends)


def _identity(session: Session, encoder: Encoder, newest: int) -> str:
    """Tell this database from another, or from an older backup, that has taken its place."""
    stored = select(type_coerce(Sighting.vector, LargeBinary)).where(Sighting.id == newest)
    vector = session.scalar(stored) or uuid.uuid4().bytes  # Without that row, nothing matches.
    return f"{encoder.sha256} {encoder.turn} {encoding_fingerprint()} {vector.hex()}"
