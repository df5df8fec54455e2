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
NEIGHBOURS, MOST_TWINS = 3, 300
LOOKALIKES, LOOKALIKE_LEAD = slice(2, 5), 0.26
"""A link must beat the runners-up on the other camera by this much, so crowds raise the bar."""
CENTRED_SHARE = 0.85
"""Centring lowers strangers' scores, and so the threshold for them."""
ONE_CAMERA_PENALTY = 0.2
TRUSTED_SECONDS = 4.0
"""A briefer sighting has less say, or a glimpse could come between two long passes."""
_NEVER = 1e12


@dataclass(frozen=True)
class Crowd:
    """All the sightings near in time, as parallel arrays."""

    vectors: Floats
    cameras: Labels
    people: Labels
    seconds: Floats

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
    centred = crowd.centred()
    people, scores = _by_person(centred[new], centred, crowd.people)
    # Those who are regrouped anyway would take every place when one person has several sightings.
    scores[:, np.isin(people, crowd.people[new])] = -1
    best = np.argsort(-scores, 1)[:, :NEIGHBOURS]
    is_near = np.take_along_axis(scores, best, 1) >= thresholds.across_cameras / 2
    # Until a frequent visitor is linked, centring takes them for the camera's own colour.
    plain = _by_person(crowd.vectors[new], crowd.vectors, crowd.people)[1].max(0)
    twins = np.argsort(-plain)[: min(MOST_TWINS, np.count_nonzero(plain >= thresholds.strong))]
    return np.unique(np.concatenate([people[best[is_near]], people[twins], crowd.people[new]]))


def regroup(crowd: Crowd, members: Labels, apart: Pairs, thresholds: Thresholds) -> Labels:
    """Label some of a crowd afresh, by average linkage, so that their order does not matter."""
    vectors, cameras = crowd.vectors[members], crowd.cameras[members]
    plain, one_camera = vectors @ vectors.T, cameras[:, None] == cameras
    trust = np.clip(crowd.seconds[members] / TRUSTED_SECONDS, 0.1, 1)
    say = np.outer(trust, trust)
    # Sure groups come first, so that a frequent visitor is not taken for a crowd of look-alikes.
    people = crowd.people.copy()
    people[members] = people.max() + _cluster(say * (plain - thresholds.strong), apart)
    crowd = replace(crowd, people=people)

    centred = crowd.centred()
    bars = _lookalike_scores(crowd, centred, members) + LOOKALIKE_LEAD
    needed = np.maximum((bars + bars.T) / 2, CENTRED_SHARE * thresholds.across_cameras)
    margins = centred[members] @ centred[members].T - needed
    # Strangers on one camera share its background and its angle, which centring cannot remove.
    on_one = np.minimum(margins - ONE_CAMERA_PENALTY, plain - thresholds.strong)
    return _cluster(say * np.where(one_camera, on_one, margins), apart)


def _lookalike_scores(crowd: Crowd, centred: Floats, members: Labels) -> Floats:
    """For each pair, how well the first scores with its look-alikes on the second's camera."""
    found = np.zeros((len(members),) * 2, np.float32)
    for camera in np.unique(crowd.cameras[members]):
        there = crowd.cameras == camera
        people, scores = _by_person(centred[members], centred[there], crowd.people[there])
        scores[crowd.people[members, None] == people] = -1
        if len(people) > LOOKALIKES.stop:
            best = -np.sort(np.partition(-scores, LOOKALIKES.stop)[:, : LOOKALIKES.stop])
            found[:, there[members]] = best[:, LOOKALIKES].mean(1, keepdims=True)
    return found


def _by_person(some: Floats, vectors: Floats, people: Labels) -> tuple[Labels, Floats]:
    """Return each person once, and the mean score of some vectors with theirs."""
    distinct, labels = np.unique(people, return_inverse=True)
    return distinct, some @ _means(vectors, labels, np.ones(len(labels))).T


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
