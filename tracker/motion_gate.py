"""Tell when a picture is so like the last detected one that its people must be the same."""

import cv2
import numpy as np
from numpy.typing import NDArray

from reid.crops import Floats, Pixels, resize
from tracker.boxes import iou
from tracker.detection.detector import Detections

CELL_PIXELS = 4
"""Pictures are compared in cells this wide at the detector's scale, which averages noise away."""
CHANGE_LEVELS = 16
LONGEST_GAP_SECONDS = 1.0
"""Whatever the comparison misses, anyone who is in view for this long meets the detector."""
SAME_PERSON_IOU = 0.5
BOX_MARGIN = 0.25
"""Changes this share of a box's size beyond it are taken for its person's arms and shadow."""
NO_CHANGE: Floats = np.empty((0, 2), np.float32)

_NEIGHBOURS = np.ones((3, 3), np.uint8)


class MotionGate:
    """One changed cell opens it, so that a small and distant person counts as much as any."""

    def __init__(self, detector_size: int, frames_per_second: float) -> None:
        self._cells = detector_size / CELL_PIXELS
        # Opening half a frame early keeps uneven timestamps from stretching the gap.
        self._longest_gap = LONGEST_GAP_SECONDS - 0.5 / frames_per_second
        self._detected: tuple[float, Pixels] | None = None

    def changes(self, seconds: float, pixels: Pixels) -> Floats | None:
        """Return the x and y of each change, or None if the picture needs no detection."""
        scale = min(self._cells / max(pixels.shape[:2]), 1)
        cells = resize(pixels, *(max(1, round(side * scale)) for side in pixels.shape[:2]))
        changed = np.ones(cells.shape[:2], bool)
        if self._detected:
            then, reference = self._detected
            changed = _new_colours(cells, reference) | _new_colours(reference, cells)
            if not changed.any() and seconds - then < self._longest_gap:
                return None
        self._detected = seconds, cells
        return ((np.argwhere(changed)[:, ::-1] + 0.5) / scale).astype(np.float32)


def is_settled(before: Detections, after: Detections, changes: Floats) -> bool:
    """Say whether detections may be repeated: they match the last ones, and explain each change.

    Repeating any others would stretch one miss, or one false detection, over a second.
    """
    same = iou(before.xyxy, after.xyxy) >= SAME_PERSON_IOU
    margins = BOX_MARGIN * (after.xyxy[:, 2:] - after.xyxy[:, :2])
    points = changes[:, None]
    inside = (points >= after.xyxy[:, :2] - margins) & (points <= after.xyxy[:, 2:] + margins)
    explained = (inside[..., 0] & inside[..., 1]).any(1)
    return bool(same.any(0).all() and same.any(1).all() and explained.all())


def _new_colours(cells: Pixels, other: Pixels) -> NDArray[np.bool_]:
    """Mark colours that are not in or beside the other's cell, since standing people sway."""
    lighter = cv2.subtract(cells, cv2.dilate(other, _NEIGHBOURS))
    darker = cv2.subtract(cv2.erode(other, _NEIGHBOURS), cells)
    slight = cv2.inRange(cv2.max(lighter, darker), np.zeros(3), np.full(3, CHANGE_LEVELS, float))
    return ~slight.astype(np.bool_)
