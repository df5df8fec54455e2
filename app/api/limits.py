"""How often something may be asked for."""

import time
from collections import OrderedDict
from collections.abc import Hashable

MOST_KEYS = 100_000


class Allowance:
    """A bucket for each key, which holds some tries and refills at a steady rate."""

    def __init__(self, at_once: int, per_second: float) -> None:
        self._at_once, self._per_second = at_once, per_second
        self._buckets: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()

    def take(self, key: Hashable) -> bool:
        left = self._left(key)
        self._set(key, left - (is_allowed := left >= 1))
        return is_allowed

    def give_back(self, key: Hashable) -> None:
        self._set(key, self._left(key) + 1)

    def _left(self, key: Hashable) -> float:
        left, counted_at = self._buckets.get(key, (self._at_once, time.monotonic()))
        return min(self._at_once, left + (time.monotonic() - counted_at) * self._per_second)

    def _set(self, key: Hashable, left: float) -> None:
        self._buckets[key] = left, time.monotonic()
        self._buckets.move_to_end(key)
        if len(self._buckets) > MOST_KEYS:
            self._buckets.popitem(last=False)
