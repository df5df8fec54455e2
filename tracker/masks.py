"""Areas of a camera's picture that are ignored."""

from collections.abc import Sequence

import numpy as np

from reid.crops import Pixels
from tracker.detection.detector import Detections
from tracker.frames import Size

Masks = Sequence[Sequence[float]]
"""Left, top, right and bottom, as shares of the picture."""


def outside(masks: Masks, found: Detections, size: Size) -> Detections:
    """Keep the people whose centre is in no mask."""
    if not masks:
        return found
    centres = found.xyxy.reshape(-1, 1, 2, 2).mean(2) / size[::-1]
    firsts, lasts = np.split(np.array(masks), 2, 1)
    kept = ~((centres >= firsts) & (centres <= lasts)).all(2).any(1)
    return Detections(found.xyxy[kept], found.scores[kept])


def blank(masks: Masks, pixels: Pixels) -> None:
    height, width = pixels.shape[:2]
    for left, top, right, bottom in masks:
        rows = slice(round(top * height), round(bottom * height))
        pixels[rows, round(left * width) : round(right * width)] = 0
