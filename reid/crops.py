"""Person crops as the encoder takes them, in training and in use."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB, `(height, width, 3)`, or a batch of such images."""
Floats = NDArray[np.float32]


def resize(image: Pixels, height: int, width: int) -> Pixels:
    """Stretch an image to a size, without aliasing when it shrinks."""
    # Area averaging is slow at odd ratios, so it only halves; bilinear does the rest.
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        even = image[: image.shape[0] // 2 * 2, : image.shape[1] // 2 * 2]
        image = np.asarray(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR))


def stack(crops: Sequence[Pixels], height: int, width: int) -> Pixels:
    """Return crops of any sizes as one `(count, height, width, 3)` batch."""
    return np.stack([resize(crop, height, width) for crop in crops])
