"""Int8 calibration for detectors, on varied copies of the photos that Ultralytics ships."""

from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np

from reid.crops import Floats, Pixels, resize
from reid.photos import read_photo
from tracker.boxes import iou
from tracker.detection.detector import best_boxes

SIZE = (384, 640)
CALIBRATION_IMAGES, CHECK_IMAGES = 32, 16
SURE_SCORE, FOUND_SCORE, SAME_PERSON_IOU = 0.5, 0.25, 0.7
MIN_AGREEMENT = 0.95


def sample_photos() -> dict[str, Pixels]:
    folder = Path(str(distribution("ultralytics").locate_file("ultralytics/assets")))
    return {path.stem: read_photo(path) for path in sorted(folder.glob("*.jpg"))}


def varied_images() -> tuple[list[Pixels], list[Pixels]]:
    """Return the same calibration and check images on every machine."""
    photos, random = list(sample_photos().values()), np.random.default_rng(0)
    count = CALIBRATION_IMAGES + CHECK_IMAGES
    images = [_vary(photos[index % len(photos)], random) for index in range(count)]
    return images[:CALIBRATION_IMAGES], images[CALIBRATION_IMAGES:]


def agreement(first: list[Floats], second: list[Floats]) -> float:
    """Return the share of the people either model is sure of that the other finds too."""
    found: list[bool] = []
    for one, other in [*zip(first, second, strict=True), *zip(second, first, strict=True)]:
        overlaps = iou(best_boxes(one, SURE_SCORE).xyxy, best_boxes(other, FOUND_SCORE).xyxy)
        found.extend(overlaps.max(1, initial=0) >= SAME_PERSON_IOU)
    return float(np.mean(found)) if found else 0


def agrees(float_outputs: list[Floats], int8_outputs: list[Floats]) -> bool:
    return agreement(float_outputs, int8_outputs) >= MIN_AGREEMENT


def _vary(photo: Pixels, random: np.random.Generator) -> Pixels:
    """Tile the photo at some scale, and light it as a camera might."""
    height = round(SIZE[0] * np.exp(random.uniform(np.log(0.3), np.log(1.4))))
    width = round(height * photo.shape[1] / photo.shape[0])
    tiles = np.pad(resize(photo, height, width), [(0, SIZE[0]), (0, SIZE[1]), (0, 0)], "symmetric")
    top, left = random.integers(height // 4), random.integers(width)
    image = tiles[top : top + SIZE[0], left : left + SIZE[1]].astype(np.float32)
    if random.random() < 0.15:
        image = image.mean(2, keepdims=True).repeat(3, 2)
    if random.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.5, 1.2)).astype(np.float32)
    gain = random.uniform(0.5, 1.3) * random.uniform(0.9, 1.1, 3)
    noise = random.normal(0, random.uniform(0, 5), image.shape)
    return (image * gain + noise).clip(0, 255).astype(np.uint8)
