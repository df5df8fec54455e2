"""Any person-detection network, with the scaling before it and the filtering after it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from reid import runtime
from reid.crops import Floats, Pixels, stack
from tracker.boxes import to_ltwh
from tracker.frames import Frame, Size

STRIDE = 32
PHOTO_STEP = 128
SAME_BOX_IOU = 0.6
MIN_SIDE_PIXELS = 4
TILE_SHARES = 0.4, 0.5
"""The height and width of a mosaic's tiles, as shares of the detector's size."""


@dataclass(frozen=True)
class Detections:
    """Parallel arrays, with boxes inside the picture and in its own pixels."""

    xyxy: Floats
    scores: Floats

    def __len__(self) -> int:
        return len(self.scores)

    @classmethod
    def none(cls) -> "Detections":
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32))

    def fitted(self, shown: Sequence[int], size: Sequence[int]) -> "Detections":
        """Move boxes from one height and width to another, and cut them to it."""
        corner = np.array([size[1], size[0]] * 2, np.float32)
        xyxy = (self.xyxy * corner / np.array([shown[1], shown[0]] * 2, np.float32)).clip(0, corner)
        visible = (to_ltwh(xyxy)[:, 2:] >= MIN_SIDE_PIXELS).all(1)
        return Detections(xyxy[visible], self.scores[visible])


@dataclass(frozen=True)
class Choice:
    network: runtime.Network
    takes_mosaics: bool
    """A network that attends to the whole picture, as DETR does, draws other boxes in one."""
    notice: str | None = None
    """Set when this is not the detector that was asked for."""


class Detector:
    """Runs a network that gives `(batch, candidates, 5)`: left, top, right, bottom and score."""

    def __init__(self, choice: Choice, options: runtime.Options, size: int) -> None:
        self.name, self.size = choice.network.name, size
        self.version = f"{self.name} {choice.network.fingerprint.split()[0]}"
        """With the SHA-256 of its weights."""
        self.runner = runtime.load(choice.network, options)
        self.tile_size = _in_steps(size * TILE_SHARES[0], size * TILE_SHARES[1], STRIDE)
        # A GPU has batches to fill, and tiles would leave it idle.
        self.takes_mosaics = choice.takes_mosaics and self.runner.batch_size == 1

    def input_size(self, height: int, width: int, step: int = STRIDE) -> Size:
        """Pictures are stretched a little to fit: padding costs time, and shifts DETR's boxes."""
        scale = self.size / max(height, width)
        return _in_steps(height * scale, width * scale, step)

    def prepare(self, height: int, width: int) -> None:
        self.runner.prepare(*self.input_size(height, width))
        if self.takes_mosaics:
            self.runner.prepare(*self.tile_size)

    def detect(self, images: Pixels, min_score: float) -> list[Detections]:
        """Detect in a batch of images that are already at an input size."""
        return [best_boxes(candidates, min_score) for candidates in self.runner(images)]

    def detect_in_frames(self, frames: Sequence[Frame], min_score: float) -> list[Detections]:
        shown = self.input_size(*frames[0].size)
        found = self.detect(np.stack([frame.pixels(shown) for frame in frames]), min_score)
        return [each.fitted(shown, frames[0].size) for each in found]

    def detect_in_photo(self, photo: Pixels, min_score: float) -> Detections:
        """Photos come in every shape, so coarser steps let them share a few compilations."""
        shown = self.input_size(len(photo), photo.shape[1], PHOTO_STEP)
        return self.detect(stack([photo], *shown), min_score)[0].fitted(shown, photo.shape[:2])


def _in_steps(height: float, width: float, step: int) -> Size:
    return step * max(1, round(height / step)), step * max(1, round(width / step))


def best_boxes(candidates: Floats, min_score: float) -> Detections:
    """Keep the best-scoring of each cluster of `(count, 5)` candidates."""
    likely = candidates[candidates[:, 4] >= min_score]
    kept = cv2.dnn.NMSBoxes(to_ltwh(likely[:, :4]).tolist(), likely[:, 4].tolist(), 0, SAME_BOX_IOU)
    best = likely[np.asarray(kept, int)]
    return Detections(best[:, :4], best[:, 4])
