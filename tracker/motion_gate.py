"""Tell which parts of a frame have changed, and when all of it is due for the detector."""

from dataclasses import dataclass

import cv2
import numpy as np

from reid.crops import Pixels
from tracker.detection.detector import Detector
from tracker.frames import Frame
from tracker.masks import Masks, blank
from tracker.mosaic import CELL_PIXELS, Cells, Mosaic, grown

CHANGE_LEVELS, FAINT_LEVELS = 16, 6
FAINT_GAP_SECONDS = 1.0
"""Anyone in view for this long meets the detector, even if they barely show."""
LONGEST_GAP_SECONDS = 5.0

_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Changes:
    cells: Cells
    needs_whole: bool


class MotionGate:
    """Cells average noise away. Each counts alone, so a distant person matters as much as any."""

    def __init__(self, detector: Detector, frames_per_second: float, masks: Masks = ()) -> None:
        self._detector, self._masks = detector, masks
        # Being half a frame early keeps uneven timestamps from stretching a gap.
        self._slack = 0.5 / frames_per_second
        self._whole_at = -np.inf
        self._last_whole = self._reference = np.empty(0, np.uint8)

    def changes(self, frame: Frame) -> Changes:
        height, width = self._detector.input_size(*frame.size)
        cells = frame.pixels((height // CELL_PIXELS, width // CELL_PIXELS))
        blank(self._masks, cells)
        changed = _differing(
            cells, self._reference if self._reference.size else cells, CHANGE_LEVELS
        )
        if self._needs_whole(frame.seconds, cells, changed):
            self._whole_at, self._last_whole, self._reference = frame.seconds, cells, cells.copy()
            return Changes(changed, needs_whole=True)
        # Elsewhere the reference stays, so that creeping adds up to a change.
        cv2.copyTo(cells, grown(changed, 2, 2).view(np.uint8), self._reference)
        return Changes(changed, needs_whole=False)

    def _needs_whole(self, seconds: float, cells: Pixels, changed: Cells) -> bool:
        gap = seconds - self._whole_at + self._slack
        if gap >= LONGEST_GAP_SECONDS:
            return True
        if not changed.any():
            is_due = gap >= FAINT_GAP_SECONDS
            return is_due and bool(_differing(cells, self._last_whole, FAINT_LEVELS).any())
        return gap >= FAINT_GAP_SECONDS or not Mosaic(changed, self._detector).fits


def _differing(one: Pixels, other: Pixels, levels: int) -> Cells:
    """Mark colours that are not in or beside the other's cell, since standing people sway."""
    apart = cv2.max(_beyond(one, other), _beyond(other, one))
    return np.asarray(cv2.inRange(apart, np.zeros(3), np.full(3, levels, float)) == 0)


def _beyond(cells: Pixels, other: Pixels) -> cv2.typing.MatLike:
    lighter = cv2.subtract(cells, cv2.dilate(other, _NEIGHBOURS))
    return cv2.max(lighter, cv2.subtract(cv2.erode(other, _NEIGHBOURS), cells))
