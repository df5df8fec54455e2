"""Retrieval figures by the Market-1501 protocol."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reid.crops import Floats
from reid.datasets import LabelledCrop


@dataclass(frozen=True)
class Retrieval:
    """Percentages, over the queries that have a match on another camera."""

    rank1: float
    mean_average_precision: float


def score_retrieval(
    queries: Sequence[LabelledCrop], gallery: Sequence[LabelledCrop], similarities: Floats
) -> Retrieval:
    """Rank by `(queries, gallery)` similarities, leaving out a person's same-camera crops."""
    people = np.array([crop.person for crop in gallery])
    cameras = np.array([crop.camera for crop in gallery])
    firsts, precisions = [], []
    for query, row in zip(queries, similarities, strict=True):
        same_person = people == query.person
        counted = ~(same_person & (cameras == query.camera))
        ranks = np.flatnonzero(same_person[counted][np.argsort(-row[counted])]) + 1
        if ranks.size:
            firsts.append(ranks[0] == 1)
            precisions.append(np.mean(np.arange(1, ranks.size + 1) / ranks))
    return Retrieval(100 * float(np.mean(firsts)), 100 * float(np.mean(precisions)))
