"""Which sightings cannot be one person, and which must be."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import le, lt

import numpy as np
from numpy.typing import NDArray

from reid.grouping import Labels, Pairs

SPOKESMEN = 100
PLACE = np.dtype([("camera", "i8"), ("recording", "i8"), ("offsets", "f8", 2), ("times", "f8", 2)])
"""Where and when a sighting was. Unknown times are NaN, which no comparison holds for."""
Places = NDArray[np.void]


@dataclass(frozen=True)
class Ruling:
    subject: int
    member: int
    is_subject: bool


def at_once(places: Places) -> Labels:
    """List the pairs that one camera saw at the same moment, as `(count, 2)`."""
    pairs = [np.empty((0, 2), np.int64)]
    # One file may begin at the very time that another ends.
    for owner, axis, overlaps in (("recording", "offsets", le), ("camera", "times", lt)):
        order = np.lexsort((places[axis][:, 0], places[owner]))
        owners, (starts, ends) = places[owner][order], places[axis][order].T
        for step in range(1, len(order)):
            clash = (owners[:-step] == owners[step:]) & overlaps(starts[step:], ends[:-step])
            if not clash.any():
                break
            pairs.append(np.column_stack([order[:-step][clash], order[step:][clash]]))
    return np.concatenate(pairs)


def too_quick(places: Places, some: Labels, travel_seconds: dict[tuple[int, int], float]) -> Labels:
    """List the pairs, of some sightings with any, that nobody could move between in time."""
    cameras, camera_of = np.unique(places["camera"], return_inverse=True)
    least = np.full((len(cameras),) * 2, -np.inf)
    for pair, seconds in travel_seconds.items():
        if np.isin(pair, cameras).all():
            one, other = np.searchsorted(cameras, pair)
            least[one, other] = least[other, one] = seconds
    gaps = _gaps(places["times"][some], places["times"])
    rows, columns = np.nonzero(gaps < least[np.ix_(camera_of[some], camera_of)])
    return np.column_stack([some[rows], columns])


def too_long_apart(places: Places, window_seconds: float) -> Pairs:
    return _gaps(places["times"], places["times"]) > window_seconds


def spokesmen(places: Places, people: Labels, speaking: NDArray[np.bool_]) -> Labels:
    """Give each sighting the one whose fate it shares: itself, unless its person has very many.

    A mannequin can gather thousands, and grouping costs the square of their number.
    """
    chosen, times = np.arange(len(places)), places["times"][:, 0]
    distinct, counts = np.unique(people[~speaking], return_counts=True)
    for person in distinct[counts > 2 * SPOKESMEN]:
        own = np.flatnonzero((people == person) & ~speaking)
        own = own[np.lexsort((times[own], places["camera"][own]))]
        step = (len(own) - 1) / (SPOKESMEN - 1)
        chosen[own] = own[np.rint(np.rint(np.arange(len(own)) / step) * step).astype(int)]
        if np.isfinite(times[own]).any():  # The window is measured from these two.
            ends = own[[np.nanargmin(times[own]), np.nanargmax(times[own])]]
            chosen[ends] = ends
    return chosen


class Partition:
    """Grows by statements in order of rank. One that contradicts an earlier one is dropped."""

    def __init__(self, count: int) -> None:
        self.labels, self.forbidden = np.arange(count), np.zeros((count, count), bool)

    def forbid(self, pairs: Labels) -> None:
        one, other = pairs[pairs[:, 0] != pairs[:, 1]].T
        self.forbidden[one, other] = self.forbidden[other, one] = True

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


def _gaps(spans: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the seconds between each span and each other one, below zero where they overlap."""
    return np.asarray(np.maximum(spans[:, :1] - others[:, 1], others[:, 0] - spans[:, 1:]))
