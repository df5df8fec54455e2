"""What a search makes of its scores."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reid.crops import Floats
from reid.model_file import Thresholds

RIVALS, RIVAL_SHARE, LEAD = slice(1, 10), 0.7, 0.34
"""A strong match leads a share of what the next nine people score, by this much. On PKU-Reid,
2.7% of searches for an absent person do."""
CROWD = 30
FIRST_STRANGER, COMMON_LOOK_RIDGE = 5, 3.0
PERSON_WEIGHT = 0.7
PASSER_BY_RIDGE, DOUBT_OF_ONE_CROP = 1.0, 0.1
REJECTION_WEIGHT = 1.0
GREY_COPY_WEIGHT = 0.5
GREY_LIKENESS = 0.22
"""How much of the way to a perfect score strangers gain, just by both having no colour."""


def are_strong(
    candidates: Floats, people: Sequence[int], query: Floats, thresholds: Thresholds
) -> NDArray[np.bool_]:
    """Say which of the best sightings, given in order, are strong matches.

    The more people were searched, and the more common the look, the better the best stranger
    scores. So where there are ten people, a strong match must stand well clear of the others.
    """
    plain = candidates @ query
    _, firsts, person = np.unique(people, return_index=True, return_inverse=True)
    if len(firsts) < RIVALS.stop:
        return np.asarray(plain >= thresholds.strong)
    strangers = candidates[np.sort(firsts)[FIRST_STRANGER:]]
    vectors = _without_common_look(np.vstack([query, candidates]), strangers, COMMON_LOOK_RIDGE)
    query, candidates = vectors[0], vectors[1:]
    means = unit((np.arange(len(firsts))[:, None] == person) @ candidates)
    scores = (1 - PERSON_WEIGHT) * (candidates @ query) + PERSON_WEIGHT * (means @ query)[person]
    best = np.full(len(firsts), -1.0)
    np.maximum.at(best, person, scores)
    bar = RIVAL_SHARE * -np.sort(-best)[RIVALS].mean() + LEAD
    # Among a few people the rivals are no look-alikes, so the lead alone would prove little.
    least = thresholds.possible if len(firsts) >= CROWD else thresholds.strong
    return np.asarray((scores >= bar) & (plain >= least))


def stands_out_by(
    query: Floats, vector: Floats, crops: int, passers_by: Floats, thresholds: Thresholds
) -> float:
    """Score one sighting by what sets it apart from the others that its camera has seen."""
    # Or the person sought would fade away by being seen often.
    strangers = passers_by[passers_by @ query < (thresholds.possible + thresholds.strong) / 2]
    repeats = (strangers @ strangers.T > thresholds.strong).sum(1)
    own, sought = _without_common_look(
        np.stack([vector, query]), strangers, PASSER_BY_RIDGE * repeats
    )
    return float(own @ sought) - DOUBT_OF_ONE_CROP / crops


def _without_common_look(vectors: Floats, strangers: Floats, ridge: ArrayLike) -> Floats:
    """Play down what strangers have too, which leaves what tells people apart."""
    overlaps = strangers @ strangers.T + np.eye(len(strangers)) * np.asarray(ridge)
    return unit(vectors - np.linalg.solve(overlaps, strangers @ vectors.T).T @ strangers)


def unit(vectors: NDArray[np.floating]) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


def steadied(photos: Floats, mirrored: Floats, greys: Floats) -> Floats:
    """Join each photo's vectors. The grey copy's tempers the colours of an unseen camera."""
    return unit(photos + mirrored + GREY_COPY_WEIGHT * greys)


def pooled(
    candidates: Floats, wholes: Floats, sources: int, thresholds: Thresholds, weight: float
) -> Floats:
    """Blend each candidate with those of the first few that are very like it as whole bodies.

    More views of the same person steady a score, above all where only a part is compared.
    """
    least = (thresholds.possible + thresholds.strong) / 2
    likeness = np.maximum(wholes @ wholes[:sources].T - least, 0) / (1 - least)
    weights = weight * likeness**2
    weights[np.diag_indices(weights.shape[1])] = 0
    return unit(candidates + weights @ candidates[:sources])


def on_colour_scale(grey_scores: Floats) -> Floats:
    return np.asarray((grey_scores - GREY_LIKENESS) / (1 - GREY_LIKENESS)).clip(-1, 1)


def rescored(candidates: Floats, query: Floats, grey_scores: Floats) -> Floats:
    """Turn candidates to or from the query, until they score on the scale of colour pictures."""
    scores = on_colour_scale(grey_scores)[:, None]
    across = unit(candidates - (candidates @ query)[:, None] * query + 1e-7)
    return np.asarray(scores * query + np.sqrt(1 - scores**2) * across, np.float32)


def refined(candidates: Floats, query: Floats, rejected: Floats) -> Floats:
    """Score candidates, marking down those more like a rejected sighting than the query."""
    scores = candidates @ query
    rivals = (candidates @ rejected.T).max(1, initial=-1)
    return np.asarray(scores - REJECTION_WEIGHT * np.maximum(rivals - scores, 0))
