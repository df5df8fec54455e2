"""Geometry on `(count, 4)` arrays of left, top, right and bottom."""

import numpy as np

from reid.crops import Floats, Pixels


def areas(xyxy: Floats) -> Floats:
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def intersections(first: Floats, second: Floats) -> Floats:
    """Return the shared area of every pair."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    shared: Floats = np.maximum(high - low, 0).prod(-1)
    return shared


def iou(first: Floats, second: Floats) -> Floats:
    """Return the intersection over union of every pair."""
    shared = intersections(first, second)
    overlaps: Floats = shared / (areas(first)[:, None] + areas(second) - shared).clip(1e-6)
    return overlaps


def to_ltwh(xyxy: Floats) -> Floats:
    return np.concatenate([xyxy[..., :2], xyxy[..., 2:] - xyxy[..., :2]], -1)


def cut(image: Pixels, xyxy: Floats) -> Pixels:
    """Return a view of one box, which must lie inside the image."""
    left, top, right, bottom = xyxy.round().astype(int)
    return image[top:bottom, left:right]
