"""What a similarity means, from how often strangers at an unseen site reach it."""

from collections import defaultdict

import numpy as np

from reid.crops import Floats
from reid.datasets import LabelledCrop
from reid.model_file import Thresholds

STRANGERS_ABOVE_POSSIBLE = 0.05
STRANGERS_ABOVE_STRONG = 0.001
STRANGERS_LINKED_ACROSS_CAMERAS = 0.003
CROPS_PER_SIGHTING = 6
MOST_PHOTOS = 5000


def thresholds(
    vectors: Floats, crops: list[LabelledCrop], as_photos: Floats | None = None
) -> Thresholds:
    """Compare as a search does: one crop with the mean of a few, which scores higher than pairs."""
    passes: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, crop in enumerate(crops):
        passes[crop.person, crop.camera].append(index)
    sightings = np.stack(
        [vectors[_spread(indices, CROPS_PER_SIGHTING)].sum(0) for indices in passes.values()]
    )
    sightings /= np.linalg.norm(sightings, axis=1, keepdims=True)
    photos = _spread(list(range(len(crops))), MOST_PHOTOS)
    people, cameras = np.array(list(passes)).T
    sought = np.array([crops[index].person for index in photos])
    queries = vectors if as_photos is None else as_photos
    strangers = (queries[photos] @ sightings.T)[sought[:, None] != people]
    strong = _reached_by(STRANGERS_ABOVE_STRONG, strangers)
    apart = (sightings @ sightings.T)[(people[:, None] != people) & (cameras[:, None] != cameras)]
    across = _reached_by(STRANGERS_LINKED_ACROSS_CAMERAS, apart) if apart.size else strong
    return Thresholds(
        possible=_reached_by(STRANGERS_ABOVE_POSSIBLE, strangers),
        strong=strong,
        across_cameras=across,
    )


def _reached_by(share: float, scores: Floats) -> float:
    return round(float(np.quantile(scores, 1 - share)), 3)


def _spread(indices: list[int], most: int) -> list[int]:
    count = min(most, len(indices))
    return [indices[place * len(indices) // count] for place in range(count)]
