"""The parts of a frame that matter, packed into a few small tiles that are quick to detect in."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from reid.crops import Floats
from tracker.detection.detector import Detections, Detector
from tracker.frames import Frame, Size

CELL_PIXELS = 4
"""Parts are marked in cells this wide, at the detector's scale."""
MARGIN_CELLS = 2
GREATEST_SHARE = 0.7
"""Tiles that add up to more of the frame than this save nothing."""
LEAST_SHRUNK_HEIGHT = 128
EDGE_PIXELS = 4
BACKGROUND = 114

Cells = NDArray[np.bool_]
Pair = NDArray[np.intp]


@dataclass(frozen=True)
class _Part:
    """In the detector's pixels, as x and y."""

    label: int
    source: Pair
    size: Pair
    tile: int
    place: Pair
    packed_size: Pair


class Mosaic:
    """Parts keep the scale that they have in the whole frame, so that small people stay detectable.

    Only a part that is too large for a tile, and whose people are large too, is shrunk.
    """

    def __init__(self, wanted: Cells, detector: Detector, people: Floats | None = None) -> None:
        """`people` are the boxes known so far, in cells."""
        self._detector, self._input_size = detector, np.array(wanted.shape) * CELL_PIXELS
        wanted = grown(wanted, MARGIN_CELLS, MARGIN_CELLS)
        _, self._labels, stats, _ = cv2.connectedComponentsWithStats(wanted.view(np.uint8))
        sources, sizes = np.split(stats[1:, :4].astype(np.intp) * CELL_PIXELS, 2, 1)
        scales = np.minimum((detector.tile_size[::-1] / sizes).min(1), 1)
        shortest = np.full(len(stats), np.inf)
        if people is not None:
            np.minimum.at(shortest, self._labels_at(people), people[:, 3] - people[:, 1])
        may_shrink = (
            np.nan_to_num(shortest[1:], posinf=0) * CELL_PIXELS * scales >= LEAST_SHRUNK_HEIGHT
        )
        packed = (sizes * np.where(may_shrink, scales, 1)[:, None]).astype(np.intp)
        most_tiles = int(GREATEST_SHARE * self._input_size.prod() / np.prod(detector.tile_size))
        places = _pack(packed, detector.tile_size, most_tiles if detector.takes_mosaics else 0)
        self.fits = len(places) == len(sizes)
        self._parts = [
            _Part(index + 1, sources[index], sizes[index], tile, np.array([x, y]), packed[index])
            for index, (tile, x, y) in places.items()
        ]

    def detect(self, frame: Frame, min_score: float) -> Detections | None:
        """Return None if the parts do not fit, or if someone reaches beyond theirs."""
        if not (self.fits and self._parts):
            return Detections.none() if self.fits else None
        count = 1 + max(part.tile for part in self._parts)
        tiles = np.full((count, *self._detector.tile_size, 3), BACKGROUND, np.uint8)
        to_frame = np.tile(np.divide(frame.size, self._input_size)[::-1], 2)
        for part in self._parts:
            (x, y), (width, height) = part.place.tolist(), part.packed_size.tolist()
            xyxy = np.concatenate([part.source, part.source + part.size]) * to_frame
            tiles[part.tile, y : y + height, x : x + width] = frame.pixels((height, width), xyxy)
        found = self._detector.detect(tiles, min_score)
        owned = [self._owned(part, found[part.tile]) for part in self._parts]
        if any(self._is_cut(*pair) for pair in zip(self._parts, owned, strict=True)):
            return None
        boxes = np.concatenate([own.xyxy for own in owned])
        scores = np.concatenate([own.scores for own in owned])
        return Detections(boxes, scores).fitted(self._input_size.tolist(), frame.size)

    def _owned(self, part: _Part, found: Detections) -> Detections:
        """Parts' rectangles can overlap, so a box belongs to the part that its centre is in."""
        corners = (found.xyxy.reshape(-1, 2, 2) - part.place) * part.size / part.packed_size
        centres = corners.mean(1)
        xyxy = (corners + part.source).reshape(-1, 4).astype(np.float32)
        own = ((centres >= 0) & (centres < part.size)).all(1)
        own[own] = self._labels_at(xyxy[own] / CELL_PIXELS) == part.label
        return Detections(xyxy[own], found.scores[own])

    def _labels_at(self, xyxy: Floats) -> NDArray[np.intp]:
        columns, rows = ((xyxy[:, :2] + xyxy[:, 2:]) / 2).astype(np.intp).T
        places = np.ravel_multi_index((rows, columns), self._labels.shape, "clip")
        return np.asarray(self._labels.take(places))

    def _is_cut(self, part: _Part, own: Detections) -> bool:
        first, last = part.source, part.source + part.size
        before = (own.xyxy[:, :2] < first + EDGE_PIXELS) & (first > 0)
        after = (own.xyxy[:, 2:] > last - EDGE_PIXELS) & (last < self._input_size[::-1])
        return bool(before.any() or after.any())


def grown(cells: Cells, rows: int, columns: int) -> Cells:
    kernel = np.ones((2 * rows + 1, 2 * columns + 1), np.uint8)
    return np.asarray(cv2.dilate(cells.view(np.uint8), kernel)).view(np.bool_)


def _pack(sizes: NDArray[np.intp], tile_size: Size, most: int) -> dict[int, tuple[int, int, int]]:
    """Give each size a tile, x and y while they fit: the tallest first, in the first gap."""
    gaps = [(tile, 0, 0, *tile_size[::-1]) for tile in range(most)]
    places = {}
    for index in np.argsort(-sizes[:, 1], kind="stable").tolist():
        width, height = sizes[index].tolist()
        gap = min((gap for gap in gaps if gap[3] >= width and gap[4] >= height), default=None)
        if gap is None:
            break
        gaps.remove(gap)
        tile, x, y, gap_width, gap_height = gap
        gaps.append((tile, x, y + height, width, gap_height - height))
        gaps.append((tile, x + width, y, gap_width - width, gap_height))
        places[index] = tile, x, y
    return places
