"""Partial views made from whole crops, as detectors, users and obstacles would cut them."""

import cv2
import numpy as np

from reid.crops import Pixels, resize
from reid.partial import ROWS, Part, View

SLACK = 0.09
"""How far a cut may lie from its part's edge, as a share of the person's height."""


def cut_view(crop: Pixels, view: View, random: np.random.Generator) -> Pixels:
    """Cut roughly the part that a view shows, with nothing in front of it."""
    top, bottom = ROWS[view.part]
    trims = random.uniform(-0.6, 1, 4).clip(0)
    top += random.uniform(-SLACK, SLACK) if top else 0.04 * trims[0]
    bottom += random.uniform(-SLACK, SLACK) if bottom < 1 else -0.08 * trims[1]
    # A box round a head leaves no room for the stride or the arms.
    margin = 0.2 if view.part == Part.head else 0.14
    left, right = margin * trims[2], 1 - margin * trims[3]
    if view.part == Part.side:
        right = random.uniform(0.42, 0.6)
    height, width = crop.shape[:2]
    crop = crop[:, :: random.choice([1, -1])]
    crop = crop[round(top * height) : round(bottom * height)]
    crop = crop[:, round(left * width) : round(right * width)]
    return np.ascontiguousarray(crop[:, :: -1 if view.is_right_side else 1])


def varied_view(crop: Pixels, other: Pixels, view: View, random: np.random.Generator) -> Pixels:
    """Obstacles are made from another crop. Only where things lie may give the view away."""
    is_hidden = view.clear_share < 1
    shown = resize(cut_view(crop, View(Part.whole) if is_hidden else view, random), 128, 64)
    if is_hidden:
        edge = round(128 * (view.clear_share + random.uniform(-SLACK, SLACK)))
        shown[edge:] = _obstacle(other, random)[edge:]
    elif random.random() < (0.3 if view.part == Part.whole else 0.1):
        top, left = random.integers(0, 100), random.integers(-16, 48)
        covered = np.s_[top : top + random.integers(20, 90), max(left, 0) : left + 40]
        shown[covered] = _obstacle(other, random)[covered]
    # A cut has fewer pixels than its whole, and a sharp photo must not pass for whole by that.
    shown = resize(shown, int(random.integers(36, 97)), int(random.integers(20, 49)))
    if random.random() < 0.08:
        shown = np.asarray(cv2.cvtColor(shown, cv2.COLOR_RGB2GRAY), np.uint8)[..., None].repeat(
            3, 2
        )
    gain = np.exp(random.uniform(-0.3, 0.3) + random.uniform(-0.08, 0.08, 3))
    return np.asarray(cv2.transform(shown, np.diag(gain)))


def _obstacle(other: Pixels, random: np.random.Generator) -> Pixels:
    """Enlarge a patch, of any size from one pixel up, and sometimes lay it on its side."""
    size = round(random.uniform(1, 7) ** 2)
    top, left = (random.integers(max(side - size, 1)) for side in other.shape[:2])
    patch = other[top : top + size, left : left + size]
    return resize(np.ascontiguousarray(np.rot90(patch, int(random.integers(4)))), 128, 64)
