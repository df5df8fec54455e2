"""What a search makes of its scores."""

from collections.abc import Sequence

import numpy as np

from reid.crops import Floats
from reid.model_file import Thresholds

LOOKALIKE_RANK, LOOKALIKE_LEAD = 10, 0.32
CROWD = 30
REJECTION_WEIGHT = 1.0


def strong_from(scores: Sequence[float], people: Sequence[int], thresholds: Thresholds) -> float:
    """Return the least score of a strong match, given the best sightings first.

    The more people were searched, and the more common the look, the better the best stranger
    scores. So where there are ten people, a strong match must stand well clear of the tenth.
    """
    places = np.sort(np.unique(people, return_index=True)[1])
    if len(places) < LOOKALIKE_RANK:
        return thresholds.strong
    # Among a few people the tenth is no look-alike, so the lead alone would prove little.
    is_crowd = len(places) >= CROWD
    least = (thresholds.possible + thresholds.strong) / 2 if is_crowd else thresholds.strong
    return max(least, scores[places[LOOKALIKE_RANK - 1]] + LOOKALIKE_LEAD)


def refined(candidates: Floats, query: Floats, rejected: Floats) -> Floats:
    """Score candidates, marking down those more like a rejected sighting than the query."""
    scores = candidates @ query
    rivals = (candidates @ rejected.T).max(1, initial=-1)
    return np.asarray(scores - REJECTION_WEIGHT * np.maximum(rivals - scores, 0))
