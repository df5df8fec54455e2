"""Vectors at nine bits a value: their signs for a first pass, and a byte for the second."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from storage.columns import Vector

SHORTLIST_SHARE = 0.03
SHORTLIST_FLOOR = 20_000
"""Up to this many rows, the first pass saves nothing."""
_WORD_BITS = 64
_SIGN_ROWS, _BYTE_ROWS = 8192, 512
"""Rows handled at once, so that temporary arrays stay in the processor's cache."""
_SAMPLED = 20_000
_HELPER = ThreadPoolExecutor(1, "search")

Places = NDArray[np.intp]
Item = TypeVar("Item", bound=np.generic)


class CompactVectors:
    """Rows never change once added, so searches may run while one thread appends."""

    def __init__(self) -> None:
        self._signs = np.empty((0, 0), np.uint64)
        self._bytes = np.empty((0, 0), np.int8)
        self._steps = np.empty(0, np.float32)
        self._count = 0

    def arrays(self) -> dict[str, NDArray[Any]]:
        used = slice(self._count)
        return {
            "signs": self._signs[:, used],
            "bytes": self._bytes[used],
            "steps": self._steps[used],
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._signs, self._bytes, self._steps = arrays["signs"], arrays["bytes"], arrays["steps"]
        self._count = len(self._steps)

    def only(self, kept: NDArray[np.bool_]) -> "CompactVectors":
        signs, levels, steps = self.arrays().values()
        copy = CompactVectors()
        copy.restore(
            {"signs": signs.compress(kept, 1), "bytes": levels[kept], "steps": steps[kept]}
        )
        return copy

    def append(self, vectors: NDArray[np.floating]) -> None:
        signs, levels, steps = _encode(vectors)
        start, end = self._count, self._count + len(vectors)
        self._signs = with_rows(self._signs.T, start, signs, order="F").T
        self._bytes = with_rows(self._bytes, start, levels)
        self._steps, self._count = with_rows(self._steps, start, steps), end

    def best(self, query: Vector, among: NDArray[np.bool_], count: int) -> Places:
        """Return the places of about the nearest rows, out of those marked, in no order."""
        signs, levels, _ = _encode(query[None])
        marked = np.count_nonzero(among)
        wanted = max(SHORTLIST_FLOOR, round(SHORTLIST_SHARE * marked), 4 * count)
        if marked > 2 * wanted:
            among = self._shortlist(signs[0], among, wanted)
        places = np.flatnonzero(among)
        if len(places) <= count:
            return places
        scores, factors = np.empty(len(places), np.float32), levels[0].astype(np.float32)

        def score(some: slice) -> None:
            scores[some] = self._bytes.take(places[some], 0).astype(np.float32) @ factors

        _in_blocks(score, len(places), _BYTE_ROWS)
        return places[np.argpartition(-scores * self._steps[places], count)[:count]]

    def _shortlist(
        self, signs: NDArray[np.uint64], among: NDArray[np.bool_], wanted: int
    ) -> NDArray[np.bool_]:
        """The share of signs that differ estimates the angle between two vectors."""
        stored, differing = self._signs[:, : len(among)], np.zeros(len(among), np.uint16)

        def count(some: slice) -> None:
            if among[some].any():
                counts = np.bitwise_count(stored[:, some] ^ signs[:, None])
                counts.sum(0, np.uint16, differing[some])

        _in_blocks(count, len(among), _SIGN_ROWS)
        sampled = np.random.default_rng(0).integers(len(among), size=_SAMPLED)
        spread = np.where(among[sampled], differing[sampled], np.iinfo(np.uint16).max)
        place = math.ceil(_SAMPLED * wanted / len(among))
        shortlist: NDArray[np.bool_] = among & (differing <= np.partition(spread, place)[place])
        return shortlist


def _in_blocks(work: Callable[[slice], None], rows: int, block: int) -> None:
    """NumPy lets go of the interpreter's lock, so a second thread can take half."""

    def run(starts: range) -> None:
        for start in starts:
            work(slice(start, start + block))

    odd = _HELPER.submit(run, range(block, rows, 2 * block))
    run(range(0, rows, 2 * block))
    odd.result()


def with_rows(
    table: NDArray[Item], start: int, rows: NDArray[Item], order: Literal["C", "F"] = "C"
) -> NDArray[Item]:
    """Write rows from a place on, in a larger copy if need be. Untouched pages cost no memory."""
    end = start + len(rows)
    if end > len(table) or not start:
        old, table = table, np.empty((2 * end, *rows.shape[1:]), rows.dtype, order)
        if start:
            table[:start] = old[:start]
    table[start:end] = rows
    return table


def encoding_fingerprint() -> str:
    """Change with anything that changes the codes, such as NumPy's random numbers."""
    return _encode(np.arange(512, dtype=np.float32)[None] % 7)[0].tobytes().hex()


def _encode(vectors: NDArray[np.floating]) -> tuple[NDArray[np.uint64], NDArray[np.int8], Vector]:
    """Rotate first: an encoder's early values are its largest, and here all must count alike."""
    words = math.ceil(vectors.shape[1] / _WORD_BITS)
    padded = np.zeros((len(vectors), words * _WORD_BITS), np.float32)
    padded[:, : vectors.shape[1]] = vectors
    # Two small rotations, within words and across them, cost a seventh of one large one.
    within = (padded.reshape(-1, _WORD_BITS) @ _rotation(_WORD_BITS)).reshape(-1, words, _WORD_BITS)
    turned = (_rotation(words) @ within).reshape(padded.shape)
    steps = np.abs(turned).max(1, initial=1e-9) / 127
    levels = np.rint(turned / steps[:, None]).astype(np.int8)
    return np.packbits(turned > 0, 1).view(np.uint64), levels, steps


@cache
def _rotation(size: int) -> Vector:
    return np.linalg.qr(np.random.default_rng(size).normal(size=(size, size))).Q.astype(np.float32)
