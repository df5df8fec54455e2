"""Sighting vectors in memory. This is a cache: it follows the database, and holds no truth."""

import threading
import uuid
from contextlib import suppress
from itertools import compress
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from sqlalchemy import ColumnElement, LargeBinary, String, cast, func, select, type_coerce
from sqlalchemy.orm import Session, joinedload

from storage import encoders
from storage.columns import HALF, Vector
from storage.compact_vectors import CompactVectors, encoding_fingerprint, with_rows
from storage.schema import Encoder, Sighting
from storage.scope import Scope, Spans, in_scope

UNSAVED_ROWS = 20_000
"""Reading rows is slow, so after this many the index is saved for the next process."""
_LAYOUT = 2
_CHUNK = 2000
_SPARE = 4
"""Fetched beyond the limit, since exact scores can swap near ties."""


class VectorIndex:
    """Holds the current encoder's vectors. Open sightings change, so those are read each time."""

    def __init__(self, snapshot: Path) -> None:
        self._snapshot, self._lock = snapshot, threading.Lock()
        self._clear(turn=-1)

    def _clear(self, turn: int) -> None:
        self._ids, self._recordings = np.empty(0, np.int64), np.empty(0, np.int64)
        self._seconds, self._vectors = np.empty((0, 2)), CompactVectors()
        self._turn, self._count, self._newest, self._reembedded_through = turn, 0, 0, 0
        self._last_recording, self._latest_end, self._saved_count = 0, 0.0, 0
        self._open: frozenset[int] = frozenset()
        self._deletions = 0

    def nearest(
        self, session: Session, query: Vector, scope: Scope, limit: int
    ) -> list[tuple[Sighting, float]]:
        """Return the best sightings first, with their recordings and links, and their cosines."""
        ids, spans, vectors, open_ids = self.catch_up(session)
        among, wanted = in_scope(session, spans, scope), limit + _SPARE
        found: list[Sighting] = []
        # Rows deleted since they were cached drop out here, and the next best take their place.
        while len(found) < limit and among.any():
            places = vectors.best(query, among, wanted)
            among[places], wanted = False, 2 * wanted
            found += fetched(session, ids[places].tolist())
        found += filter(scope.holds, fetched(session, list(open_ids)))
        return ranked(found, query)[:limit]

    def forget_deleted(self, session: Session) -> None:
        """Take deleted sightings' vectors out of the saved index too."""
        if self._snapshot.exists() and (encoder := encoders.current(session)):
            saved = VectorIndex(self._snapshot)
            saved._restore(session, encoder)
            self._snapshot.unlink(missing_ok=True)
            if saved._count:
                saved._prune(session, encoder)
                saved._save(session, encoder)

    def catch_up(
        self, session: Session
    ) -> tuple[NDArray[np.int64], Spans, CompactVectors, frozenset[int]]:
        """Follow what has been stored, re-embedded or deleted. The last part lists the open."""
        with self._lock:
            encoder = encoders.current(session)
            if encoder and encoder.turn != self._turn:
                self._clear(encoder.turn)
                self._restore(session, encoder)
            if encoder:
                if encoder.deletions > self._deletions:
                    self._prune(session, encoder)
                if self._open:
                    self._load(session, encoder, Sighting.id.in_(self._open), self._ids[:0])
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
            return self._ids[used], spans, self._vectors, self._open

    def _prune(self, session: Session, encoder: Encoder) -> None:
        """Searches under way keep the old arrays, so these are replaced and never changed."""
        self._deletions, used = encoder.deletions, slice(self._count)
        if self._count:
            listed = select(func.aggregate_strings(cast(Sighting.id, String), " "))
            listed = listed.where(Sighting.encoder_id == encoder.id)
            left = np.fromstring(session.scalar(listed) or "", np.int64, sep=" ")
            kept = np.isin(self._ids[used], left)
            self._ids, self._recordings = self._ids[used][kept], self._recordings[used][kept]
            self._seconds, self._vectors = self._seconds[used][kept], self._vectors.only(kept)
            self._count = self._saved_count = len(self._ids)
            self._open &= frozenset(left[np.isin(left, list(self._open))].tolist())

    def _save(self, session: Session, encoder: Encoder) -> None:
        used, self._saved_count = slice(self._count), self._count
        arrays = self._vectors.arrays() | {
            "ids": self._ids[used],
            "recordings": self._recordings[used],
            "seconds": self._seconds[used],
            "marks": np.array([self._newest, self._reembedded_through, self._deletions]),
            "open": np.array(list(self._open), np.int64),
        }
        witness = int(self._ids[used].max(initial=0))
        unfinished = self._snapshot.with_suffix(".partial")
        # Neither a full disk nor another process that is saving may stop a search.
        with suppress(OSError, SafetensorError), FileLock(f"{self._snapshot}.lock", timeout=0):
            whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
            try:
                save_file(whole, unfinished, {"of": _identity(session, encoder, witness)})
                unfinished.chmod(0o600)
                unfinished.replace(self._snapshot)
            finally:
                unfinished.unlink(missing_ok=True)

    def _restore(self, session: Session, encoder: Encoder) -> None:
        with suppress(OSError, SafetensorError), safe_open(self._snapshot, "numpy") as saved:
            witness = int(saved.get_tensor("ids").max(initial=0))
            if saved.metadata()["of"] != _identity(session, encoder, witness):
                return
            newest, reembedded_through, deletions = saved.get_tensor("marks").tolist()
            if reembedded_through <= encoder.reembedded_through:
                self._deletions = deletions
                self._open = frozenset(saved.get_tensor("open").tolist())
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
        query = select(
            Sighting.id, Sighting.is_open, *place, type_coerce(Sighting.vector, LargeBinary)
        )
        query = query.where(Sighting.encoder_id == encoder.id, wanted).order_by(Sighting.id)
        result = session.connection().execute(query.execution_options(yield_per=_CHUNK))
        for chunk in result.partitions():
            ids, is_open, recordings, starts, ends, blobs = zip(*chunk, strict=True)
            new, start = ~np.isin(ids, cached) & ~np.array(is_open), self._count
            self._open = self._open.difference(ids).union(compress(ids, is_open))
            self._vectors.append(np.frombuffer(b"".join(blobs), HALF).reshape(len(ids), -1)[new])
            self._ids = with_rows(self._ids, start, np.array(ids)[new])
            self._recordings = with_rows(self._recordings, start, np.array(recordings)[new])
            self._seconds = with_rows(self._seconds, start, np.array([starts, ends]).T[new])
            self._count += int(new.sum())
            self._newest = max(self._newest, ids[-1])
            self._last_recording = max(self._last_recording, *recordings)
            self._latest_end = max(self._latest_end, *ends)


def fetched(session: Session, ids: list[int]) -> list[Sighting]:
    stored = select(Sighting).join(Encoder).where(Encoder.is_current)
    stored = stored.options(joinedload(Sighting.recording), joinedload(Sighting.link))
    chunks = (ids[start : start + _CHUNK] for start in range(0, len(ids), _CHUNK))
    return [s for chunk in chunks for s in session.scalars(stored.where(Sighting.id.in_(chunk)))]


def ranked(found: list[Sighting], query: Vector) -> list[tuple[Sighting, float]]:
    scored = [(sighting, float(sighting.vector @ query)) for sighting in found]
    return sorted(scored, key=lambda pair: (-pair[1], pair[0].id))


def _identity(session: Session, encoder: Encoder, witness: int) -> str:
    """Tell this database from another, or from an older backup, that has taken its place."""
    stored = select(type_coerce(Sighting.vector, LargeBinary)).where(Sighting.id == witness)
    vector = session.scalar(stored) or uuid.uuid4().bytes  # Without that row, nothing matches.
    return f"{_LAYOUT} {encoder.sha256} {encoder.turn} {encoding_fingerprint()} {vector.hex()}"
