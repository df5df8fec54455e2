"""Between looks at whole frames, detect only where something changed or someone was."""

import math

import numpy as np

from reid.crops import Floats
from tracker.boxes import iou
from tracker.detection.detector import Detections, Detector
from tracker.frames import Frame
from tracker.mosaic import Cells, Mosaic, grown
from tracker.motion_gate import Changes
from tracker.tuning import Tuning

SECOND_LOOKS = 4
"""How many of the still frames after a doubtful result may be detected too."""
SAME_PERSON_IOU, SUCCESSOR_IOU = 0.5, 0.1
MISSED_SECONDS = 1.0
"""For how long the place of someone who is no longer detected is looked at."""
BOX_MARGIN = 0.2
"""Changes this share of a person's height beyond their box are taken for their own."""
NEWCOMER_CELLS = 6, 3
"""Rows and columns added round any other change, which may show only part of a person."""


class Follower:
    def __init__(self, detector: Detector, tuning: Tuning) -> None:
        self._detector, self._min_score = detector, tuning.continue_score
        self._sure_score = tuning.min_score
        self._latest, self._looks_left = Detections.none(), 0
        self._changed: Cells = np.zeros((0, 0), bool)
        self._missed, self._missed_at = self._latest.xyxy, np.empty(0)

    def update(self, frame: Frame, changes: Changes, whole: Detections | None) -> Detections:
        """A still frame gets the very same `Detections` again."""
        is_still = whole is None and not changes.cells.any()
        if is_still and not self._looks_left:
            return self._latest
        if not is_still:
            self._changed = changes.cells
        found = self._look(frame) if whole is None else whole
        is_settled = self._is_settled(frame, found)
        if is_settled and (found.scores >= self._sure_score).all():
            self._looks_left = 0
        elif is_settled or is_still:
            self._looks_left = max(0, self._looks_left - 1)
        else:
            self._looks_left = SECOND_LOOKS
        self._remember(frame.seconds, found)
        return found

    def _look(self, frame: Frame) -> Detections:
        people = self._in_cells(np.concatenate([self._missed, self._latest.xyxy]), frame)
        theirs = self._around(people)
        wanted = theirs | grown(self._changed & ~theirs, *NEWCOMER_CELLS)
        found = Mosaic(wanted, self._detector, people).detect(frame, self._min_score)
        if found is None:
            [found] = self._detector.detect_in_frames([frame], self._min_score)
        return found

    def _is_settled(self, frame: Frame, found: Detections) -> bool:
        """Say whether detections may be repeated: they match the last, and explain each change.

        Repeating any others would stretch one miss, or one false detection, over seconds.
        """
        same = iou(self._latest.xyxy, found.xyxy) >= SAME_PERSON_IOU
        if not (same.any(0).all() and same.any(1).all()):
            return False
        return bool(self._around(self._in_cells(found.xyxy, frame))[self._changed].all())

    def _remember(self, seconds: float, found: Detections) -> None:
        known = np.concatenate([self._missed, self._latest.xyxy])
        known_at = np.concatenate([self._missed_at, np.full(len(self._latest), seconds)])
        is_gone = iou(known, found.xyxy).max(1, initial=0) < SUCCESSOR_IOU
        kept = is_gone & (seconds - known_at < MISSED_SECONDS)
        self._latest, self._missed, self._missed_at = found, known[kept], known_at[kept]

    def _in_cells(self, xyxy: Floats, frame: Frame) -> Floats:
        scale = np.divide(self._changed.shape, frame.size, dtype=np.float32)
        return np.asarray(xyxy * np.tile(scale[::-1], 2))

    def _around(self, xyxy: Floats) -> Cells:
        cells = np.zeros_like(self._changed)
        margins = BOX_MARGIN * (xyxy[:, 3:] - xyxy[:, 1:2]) * [-1, -0.5, 1, 0.5]
        for left, top, right, bottom in (xyxy + margins).clip(0).tolist():
            cells[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = True
        return cells
