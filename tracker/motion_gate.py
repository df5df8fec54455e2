"""Tell when a picture is so like the last detected one that its people must be the same."""

import cv2
import numpy as np

from reid.crops import Pixels, resize

CELL_PIXELS = 4
"""Pictures are compared in cells this wide at the detector's scale, which averages noise away."""
CHANGE_LEVELS = 16
LONGEST_GAP_SECONDS = 1.0
"""Whatever the comparison misses, anyone who is in view for this long meets the detector."""

_NEIGHBOURS = np.ones((3, 3), np.uint8)


class MotionGate:
    """One changed cell opens it, so that a small and distant person counts as much as any."""

    def __init__(self, detector_size: int, frames_per_second: float) -> None:
        self._cells = detector_size / CELL_PIXELS
        # Opening half a frame early keeps uneven timestamps from stretching the gap.
        self._longest_gap = LONGEST_GAP_SECONDS - 0.5 / frames_per_second
        self._detected: tuple[float, Pixels] | None = None

    def needs_detection(self, seconds: float, pixels: Pixels) -> bool:
        scale = min(self._cells / max(pixels.shape[:2]), 1)
        cells = resize(pixels, *(max(1, round(side * scale)) for side in pixels.shape[:2]))
        if self._detected:
            then, reference = self._detected
            is_due = seconds - then >= self._longest_gap
            if not (is_due or _has_more(cells, reference) or _has_more(reference, cells)):
                return False
        self._detected = seconds, cells
        return True


def _has_more(cells: Pixels, other: Pixels) -> bool:
    """Look for a colour that is not in or beside the other's cell, since standing people sway."""
    lighter = cv2.subtract(cells, cv2.dilate(other, _NEIGHBOURS))
    darker = cv2.subtract(cv2.erode(other, _NEIGHBOURS), cells)
    return bool(max(lighter.max(), darker.max()) > CHANGE_LEVELS)
