"""Keep the few crops of a track that are sharp, unoccluded and unlike each other."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from reid.crops import Floats, Pixels, resize
from tracker.boxes import areas, intersections
from tracker.detection.detector import Detections
from tracker.frames import Frame

CROPS_KEPT, CROPS_SOUGHT = 6, 3
MAX_CROP_HEIGHT = 384
AMPLE_HEIGHT = 160
EDGE_SHARE = 0.04
"""A box within this share of its own height from an edge is taken to be cut by it."""
SECONDS_BETWEEN_CROPS = 0.5
CLEARLY_BETTER = 1.3
WORTH_KEEPING = 0.5
"""A crop's least quality, as a share of the track's best."""
HALF_SHARP_VARIANCE = 20


@dataclass(frozen=True)
class Crop:
    seconds: float
    pixels: Pixels
    vector: Floats
    quality: float


def view_quality(detections: Detections, height: int, width: int) -> Floats:
    """Rate each box from 0 to 1 by how much of a whole, large, lone person it holds."""
    xyxy = detections.xyxy
    covered = intersections(xyxy, xyxy) / areas(xyxy)[:, None]
    np.fill_diagonal(covered, 0)
    # Whoever stands lower in the picture is in front. People behind only clutter the crop.
    covered *= np.where(xyxy[:, 3] > xyxy[:, 3, None], 1, 0.4)
    visible = 1 - covered.sum(1).clip(0, 0.9)
    whole = np.where(is_at_edge(xyxy, height, width), 0.5, 1)
    size = np.sqrt(np.minimum((xyxy[:, 3] - xyxy[:, 1]) / AMPLE_HEIGHT, 1))
    quality: Floats = (detections.scores * visible**2 * whole * size).astype(np.float32)
    return quality


def is_at_edge(xyxy: Floats, height: int, width: int) -> NDArray[np.bool_]:
    margins = np.concatenate([xyxy[:, :2], [width, height] - xyxy[:, 2:]], 1)
    return np.asarray((margins < EDGE_SHARE * (xyxy[:, 3:] - xyxy[:, 1:2])).any(1))


def cut_crop(frame: Frame, xyxy: Floats) -> Pixels:
    width, height = (xyxy[2:] - xyxy[:2]).tolist()
    scale = min(1, MAX_CROP_HEIGHT / height)
    return frame.pixels((round(height * scale), max(1, round(width * scale))), xyxy)


def sharpness(pixels: Pixels) -> float:
    """Rate detail from 0 to 1, at about the size that the encoder sees."""
    grey = cv2.cvtColor(resize(pixels, 128, 64), cv2.COLOR_RGB2GRAY)
    variance = float(cv2.Laplacian(grey, cv2.CV_32F).var()) + 1
    return variance / (variance + HALF_SHARP_VARIANCE)


class CropChoice:
    def __init__(self) -> None:
        self.crops: list[Crop] = []
        """Best first."""
        self._best_view = 0.0
        self._last_offer = -np.inf

    def needs(self, seconds: float, view: float) -> bool:
        """Say whether a view is worth the cost of a vector that association did not ask for."""
        if len(self.crops) < CROPS_SOUGHT:
            return self._wants(seconds, view)
        return view >= self._best_view * CLEARLY_BETTER

    def offer(self, seconds: float, view: float, pixels: Pixels, vector: Floats) -> None:
        if self._wants(seconds, view):
            self._best_view, self._last_offer = max(self._best_view, view), seconds
            self._keep(Crop(seconds, pixels, vector, view * sharpness(pixels)))

    def absorb(self, other: "CropChoice") -> None:
        self._best_view = max(self._best_view, other._best_view)
        for crop in other.crops:
            self._keep(crop)

    def _wants(self, seconds: float, view: float) -> bool:
        is_due = seconds - self._last_offer >= SECONDS_BETWEEN_CROPS
        return view >= self._best_view * (WORTH_KEEPING if is_due else CLEARLY_BETTER)

    def _keep(self, offered: Crop) -> None:
        ranked = sorted([*self.crops, offered], key=lambda crop: -crop.quality)
        self.crops = [crop for crop in ranked if crop.quality >= WORTH_KEEPING * ranked[0].quality]
        if len(self.crops) > CROPS_KEPT:
            del self.crops[self._least_useful()]

    def _least_useful(self) -> int:
        """Find the crop that adds least to those better than it."""
        vectors = np.stack([crop.vector for crop in self.crops])
        novelty = 1 - np.tril(vectors @ vectors.T, -1).max(1)
        return int(np.argmin(novelty * [crop.quality**2 for crop in self.crops]))
