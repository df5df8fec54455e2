"""Which sightings cannot be one person, and which must be."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reid.grouping import Labels, Pairs

PLACE = np.dtype([("camera", "i8"), ("recording", "i8"), ("offsets", "f8", 2), ("times", "f8", 2)])
"""Where and when a sighting was. Unknown times are NaN, which no comparison holds for."""
Places = NDArray[np.void]


@dataclass(frozen=True)
class Ruling:
    subject: int
    member: int
    is_subject: bool


def at_once(places: Places) -> Pairs:
    """Mark pairs that one camera saw at the same moment."""
    in_one_file = _same(places["recording"]) & (_gaps(places["offsets"]) <= 0)
    pairs: Pairs = in_one_file | (_same(places["camera"]) & (_gaps(places["times"]) < 0))
    np.fill_diagonal(pairs, False)
    return pairs


def too_quick(places: Places, travel_seconds: dict[tuple[int, int], float]) -> Pairs:
    cameras, camera_of = np.unique(places["camera"], return_inverse=True)
    least = np.full((len(cameras),) * 2, -np.inf)
    for pair, seconds in travel_seconds.items():
        if np.isin(pair, cameras).all():
            one, other = np.searchsorted(cameras, pair)
            least[one, other] = least[other, one] = seconds
    return np.asarray(_gaps(places["times"]) < least[np.ix_(camera_of, camera_of)])


def too_long_apart(places: Places, window_seconds: float) -> Pairs:
    return _gaps(places["times"]) > window_seconds


class Partition:
    """Grows by statements in order of rank. One that contradicts an earlier one is dropped."""

    def __init__(self, forbidden: Pairs) -> None:
        self.forbidden, self.labels = forbidden, np.arange(len(forbidden))

    def follow(self, rulings: Sequence[Ruling]) -> None:
        """Take operators' rulings, the latest first."""
        sides: dict[tuple[int, bool], list[int]] = defaultdict(list)
        for ruling in rulings:
            member, own = ruling.member, sides[ruling.subject, ruling.is_subject]
            opposed = np.array(sides[ruling.subject, not ruling.is_subject], np.intp)
            if member in opposed:
                continue
            opposed = opposed[self.labels[opposed] != self.labels[member]]
            self.forbidden[member, opposed] = self.forbidden[opposed, member] = True
            if ruling.is_subject:
                self._join_first(member, own)
            own.append(member)

    def suggest(self, groups: Labels) -> None:
        """Take the machine's groups, as far as they fit round the rulings."""
        is_pinned = np.bincount(self.labels, minlength=len(groups))[self.labels] > 1
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            if not is_pinned[members].any():
                self.labels[members] = members[0]
                continue
            ranked = members[np.argsort(~is_pinned[members], kind="stable")].tolist()
            for place, member in enumerate(ranked):
                self._join_first(member, ranked[:place])

    def _join_first(self, member: int, candidates: list[int]) -> None:
        own = self.labels == self.labels[member]
        barred = self.labels[self.forbidden[own].any(0)]
        labels = self.labels[candidates]
        if len(allowed := labels[~np.isin(labels, barred)]):
            self.labels[own] = allowed[0]


def _same(values: Labels) -> Pairs:
    return np.asarray(values[:, None] == values)


def _gaps(spans: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the seconds between each pair of spans, below zero where they overlap."""
    after = spans[:, :1] - spans[:, 1]
    return np.asarray(np.maximum(after, after.T))
