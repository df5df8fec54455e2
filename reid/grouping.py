"""Group sightings into people by appearance, within rules that the caller sets."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from reid.crops import Floats
from reid.model_file import Thresholds

Labels = NDArray[np.int64]
Pairs = NDArray[np.bool_]

PRIOR_PEOPLE = 8
"""Until a camera has seen many more people than this, their mean says little about its colours."""
NEIGHBOURS = 3
LOOKALIKE_RANK, LOOKALIKE_LEAD = 8, 0.34
"""A link must beat the score of this many other people by this much, so crowds raise the bar."""
CENTRED_SHARE = 0.85
"""Centring lowers strangers' scores, and so the threshold for them."""
ONE_CAMERA_PENALTY = 0.1
_NEVER = 1e12


@dataclass(frozen=True)
class Crowd:
    """All the sightings near in time, as parallel arrays."""

    vectors: Floats
    cameras: Labels
    people: Labels

    def centred(self) -> Floats:
        """Take away what each camera gives to everyone. Frequent visitors count once."""
        _, cameras = np.unique(self.cameras, return_inverse=True)
        visits = self.people * (cameras.max() + 1) + cameras
        _, visit, counts = np.unique(visits, return_inverse=True, return_counts=True)
        means = _means(self.vectors, cameras, 1 / counts[visit], PRIOR_PEOPLE)
        centred = self.vectors - means[cameras]
        lengths = np.linalg.norm(centred, axis=1, keepdims=True)
        return np.asarray(centred / lengths.clip(1e-6))


def neighbourhood(crowd: Crowd, new: Labels, thresholds: Thresholds) -> Labels:
    """Return the people whom some sightings could join or unsettle, their own included."""
    people, (_, scores) = np.unique(crowd.people), _likeness(crowd, new)
    best = np.argsort(-scores, 1)[:, :NEIGHBOURS]
    is_near = np.take_along_axis(scores, best, 1) >= thresholds.across_cameras / 2
    return np.union1d(people[best[is_near]], crowd.people[new])


def regroup(crowd: Crowd, members: Labels, apart: Pairs, thresholds: Thresholds) -> Labels:
    """Label some of a crowd afresh, by average linkage, so that their order does not matter."""
    vectors, cameras = crowd.vectors[members], crowd.cameras[members]
    plain, one_camera = vectors @ vectors.T, cameras[:, None] == cameras
    # A rough pass comes first, so that nobody's own sightings are counted as look-alikes.
    needed = np.where(one_camera, thresholds.strong, thresholds.across_cameras)
    people = crowd.people.copy()
    people[members] = people.max() + _cluster(plain - needed, apart)

    centred, others = _likeness(replace(crowd, people=people), members)
    bars = np.zeros(len(members), np.float32)
    if others.shape[1] > LOOKALIKE_RANK:
        bars = np.partition(others, -LOOKALIKE_RANK, 1)[:, -LOOKALIKE_RANK] + LOOKALIKE_LEAD
    floor = CENTRED_SHARE * thresholds.across_cameras
    margins = centred @ centred.T - np.maximum((bars[:, None] + bars) / 2, floor)
    # Strangers on one camera share its background and its angle, which centring cannot remove.
    on_one = np.minimum(margins - ONE_CAMERA_PENALTY, plain - thresholds.strong)
    return _cluster(np.where(one_camera, on_one, margins), apart)


def _likeness(crowd: Crowd, some: Labels) -> tuple[Floats, Floats]:
    """Return some centred vectors, and their mean scores with each person but their own."""
    _, labels = np.unique(crowd.people, return_inverse=True)
    centred = crowd.centred()
    scores = centred[some] @ _means(centred, labels, np.ones(len(labels))).T
    scores[np.arange(len(some)), labels[some]] = -1
    return centred[some], scores


def _cluster(margins: NDArray[np.floating], apart: Pairs) -> Labels:
    """Join groups for as long as their pairs' mean margin is not below zero."""
    if len(margins) == 1:
        return np.ones(1, np.int64)
    distances = np.where(apart, _NEVER, 3 - margins.astype(np.float64))
    tree = linkage(squareform(distances, checks=False), "average")
    return np.asarray(fcluster(tree, 3, "distance"), np.int64)


def _means(vectors: Floats, labels: Labels, weights: NDArray[np.float64], prior: int = 0) -> Floats:
    shares = weights / (np.bincount(labels, weights) + prior)[labels]
    table = csr_array((shares.astype(np.float32), (labels, np.arange(len(labels)))))
    return np.asarray(table @ vectors)
