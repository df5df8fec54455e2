"""The colours of someone's clothes, by rule of thumb, for browsing without a photo."""

from collections.abc import Sequence
from enum import IntFlag, auto

import cv2
import numpy as np
from numpy.typing import NDArray

from reid.crops import Pixels, stack

SIZE = 32, 16
UPPER, LOWER = np.s_[7:15, 4:12], np.s_[18:27, 4:12]
LEAST_SHARE = 0.2
GREATEST_GAIN = 1.8
GREY_CHROMA = 2.5
"""Colour cameras vary by more than this even over black clothes on a grey floor."""


class Colour(IntFlag):
    """Stores keep these bits, so the order must not change."""

    black = auto()
    grey = auto()
    white = auto()
    red = auto()
    orange = auto()
    yellow = auto()
    green = auto()
    blue = auto()
    purple = auto()
    pink = auto()
    brown = auto()


_HUE_EDGES = [15, 42, 70, 170, 262, 300, 340]
_HUES = np.array(
    [Colour[name] for name in ["red", "orange", "yellow", "green", "blue", "purple", "pink", "red"]]
)

_NOT_BY_HUE = [Colour[name].value for name in ["black", "grey", "white", "brown", "pink"]]


def is_monochrome(crops: Sequence[Pixels]) -> bool:
    """Infrared pictures can have a tint, but then it follows their brightness everywhere."""
    pixels = stack(crops, *SIZE).reshape(-1, 3).astype(np.float32)
    pixels -= pixels.mean(0)
    across_the_tint = np.linalg.eigvalsh(pixels.T @ pixels / len(pixels))[:2]
    return bool(across_the_tint.sum() < GREY_CHROMA)


def as_grey(crop: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), np.uint8)[..., None].repeat(3, 2)


def clothing_colours(crops: Sequence[Pixels]) -> tuple[Colour, Colour]:
    """Return every colour that covers much of the upper body, and of the lower.

    A cast cannot be told from a coloured floor, and a filter that hides the right person is worse
    than a loose one. So colours count both as seen, and with the surroundings made grey.
    """
    small = stack(crops, *SIZE).astype(np.float32) / 255
    surroundings = np.median(small[:, :, [0, -1]].reshape(-1, 3), 0) + 0.01
    balanced = small * (surroundings.mean() / surroundings).clip(1 / GREATEST_GAIN, GREATEST_GAIN)
    upper, lower = (
        _main_colours(small[:, *part]) | _main_colours(balanced[:, *part])
        for part in (UPPER, LOWER)
    )
    return upper, lower


def _main_colours(patches: NDArray[np.floating]) -> Colour:
    rgb = patches.reshape(1, -1, 3).astype(np.float32)
    hue, saturation, value = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)[0].T
    by_hue = _HUES[np.searchsorted(_HUE_EDGES, hue)]
    is_vivid = (saturation > 0.25) & (saturation * value > 0.11)
    is_warm = (by_hue & int(Colour.orange | Colour.yellow)) > 0
    names = np.select(
        [
            ~is_vivid & (value < 0.3),
            ~is_vivid & (value < 0.7),
            ~is_vivid,
            is_warm & ((value < 0.6) | (saturation < 0.45)),
            (by_hue == Colour.red.value) & (saturation < 0.45) & (value > 0.65),
        ],
        _NOT_BY_HUE,
        by_hue,
    )
    colours, counts = np.unique(names, return_counts=True)
    return Colour(int(colours[counts >= min(LEAST_SHARE * len(names), counts.max())].sum()))
