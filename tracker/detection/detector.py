"""Any person-detection network, with the scaling before it and the filtering after it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from reid import runtime
from reid.crops import Floats, Pixels, stack
from tracker.boxes import to_ltwh

STRIDE = 32
PHOTO_STEP = 128
SAME_BOX_IOU = 0.6
MIN_SIDE_PIXELS = 4


@dataclass(frozen=True)
class Detections:
    """Parallel arrays, with boxes inside the picture and in its own pixels."""

    xyxy: Floats
    scores: Floats

    def __len__(self) -> int:
        return len(self.scores)


class Detector:
    """Runs a network that gives `(batch, candidates, 5)`: left, top, right, bottom and score."""

    def __init__(self, network: runtime.Network, options: runtime.Options, size: int) -> None:
        self.name = network.name
        self.runner = runtime.load(network, options)
        self.size = size

    def prepare(self, height: int, width: int) -> None:
        self.runner.prepare(*self._input_size(height, width, STRIDE))

    def detect(self, frames: Sequence[Pixels], min_score: float) -> list[Detections]:
        """Detect in frames of one size."""
        return self._run(frames, STRIDE, min_score)

    def detect_in_photo(self, photo: Pixels, min_score: float) -> Detections:
        """Photos come in every shape, so coarser steps let them share a few compilations."""
        return self._run([photo], PHOTO_STEP, min_score)[0]

    def _input_size(self, height: int, width: int, step: int) -> tuple[int, int]:
        """Pictures are stretched a little to fit: padding costs time, and shifts DETR's boxes."""
        scale = self.size / max(height, width) / step
        return step * max(1, round(height * scale)), step * max(1, round(width * scale))

    def _run(self, images: Sequence[Pixels], step: int, min_score: float) -> list[Detections]:
        height, width = images[0].shape[:2]
        rows, columns = self._input_size(height, width, step)
        results = []
        for candidates in self.runner(stack(images, rows, columns)):
            found = best_boxes(candidates, min_score)
            xyxy = (found.xyxy * ([width / columns, height / rows] * 2)).astype(np.float32)
            xyxy = xyxy.clip(0, np.array([width, height] * 2, np.float32))
            visible = (to_ltwh(xyxy)[:, 2:] >= MIN_SIDE_PIXELS).all(1)
            results.append(Detections(xyxy[visible], found.scores[visible]))
        return results


def best_boxes(candidates: Floats, min_score: float) -> Detections:
    """Keep the best-scoring of each cluster of `(count, 5)` candidates."""
    likely = candidates[candidates[:, 4] >= min_score]
    kept = cv2.dnn.NMSBoxes(to_ltwh(likely[:, :4]).tolist(), likely[:, 4].tolist(), 0, SAME_BOX_IOU)
    best = likely[np.asarray(kept, int)]
    return Detections(best[:, :4], best[:, 4])
