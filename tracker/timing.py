"""Turn whatever timestamps a file has into seconds that start at zero and only go forward."""

from dataclasses import dataclass

RESTART_SECONDS = 1.0
"""A timestamp this far behind means that the clock started again."""


@dataclass
class Clock:
    frame_seconds: float
    origin: float | None
    """The timestamp of second zero. If None, the first picture falls on `expected`."""
    expected: float = 0.0
    restarted: bool = False
    _last: float = -1.0

    def read(self, timestamp: float | None) -> float:
        """Return the time of the next picture."""
        seconds = self.expected
        if timestamp is not None:
            if self.origin is None:
                self.origin = timestamp - self.expected
            elif timestamp - self.origin < self._last - RESTART_SECONDS:
                self.origin, self.restarted = timestamp - self.expected, True
            seconds = max(timestamp - self.origin, self._last + 1e-3, 0)
        self._last, self.expected = seconds, seconds + self.frame_seconds
        return seconds
