"""Retrieval figures by the Market-1501 protocol: one query at a time, with no re-ranking."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reid.crops import Floats
from reid.datasets import LabelledCrop, Layout, list_crops
from reid.errors import ModelError

RANKS = (1, 3, 5, 10)
QUERIES_AT_ONCE = 256


@dataclass(frozen=True)
class Ranking:
    query: int
    best: NDArray[np.intp]
    """The first few gallery indices."""
    hits: NDArray[np.intp]
    """The places of all the right answers, counted from 1."""


def queries_and_gallery(
    folder: Path, layout: Layout
) -> tuple[list[LabelledCrop], list[LabelledCrop]]:
    """Take Market's published split, or else the first camera against the others."""
    if layout == "market":
        return list_crops(folder / "query", layout), list_crops(
            folder / "bounding_box_test", layout
        )
    crops = list_crops(folder, layout)
    first = min(crop.camera for crop in crops)
    return [c for c in crops if c.camera == first], [c for c in crops if c.camera != first]


def rank(
    queries: list[LabelledCrop],
    query_vectors: Floats,
    gallery: list[LabelledCrop],
    gallery_vectors: Floats,
) -> Iterator[Ranking]:
    """Leave out a person's crops from the query's own camera, and queries with no right answer."""
    people = np.array([crop.person for crop in gallery], str)
    cameras = np.array([crop.camera for crop in gallery], str)
    for start in range(0, len(queries), QUERIES_AT_ONCE):
        similarities = query_vectors[start : start + QUERIES_AT_ONCE] @ gallery_vectors.T
        for index, row in enumerate(similarities, start):
            same_person = people == queries[index].person
            counted = np.flatnonzero(~(same_person & (cameras == queries[index].camera)))
            order = counted[np.argsort(-row[counted])]
            if (hits := np.flatnonzero(same_person[order]) + 1).size:
                yield Ranking(index, order[: RANKS[-1]].copy(), hits)


def figures(rankings: list[Ranking]) -> dict[str, float]:
    """Return the number of queries, and percentages."""
    if not rankings:
        raise ModelError("Nobody in this set appears on two cameras.")
    shares = {f"rank{k}": np.mean([r.hits[0] <= k for r in rankings]) for k in RANKS}
    shares["map"] = np.mean([np.mean(np.arange(1, r.hits.size + 1) / r.hits) for r in rankings])
    return {"queries": len(rankings)} | {k: round(100 * float(v), 1) for k, v in shares.items()}
