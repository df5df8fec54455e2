"""What the tracker produces."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from reid.crops import Floats
from reid.encoder import mean_vector
from tracker.crop_choice import Crop

BOX = np.dtype([("seconds", "<f8"), ("frame", "<u4"), ("xyxy", "<f4", 4)])
"""One detection of a track. Stores keep these bytes, so the layout must not change."""
Boxes = NDArray[np.void]


@dataclass(frozen=True)
class Sighting:
    """One person's unbroken pass through one camera."""

    boxes: Boxes
    crops: list[Crop]
    """Best first."""
    key: int | None = None
    """Shared by all versions of a sighting that was reported before it ended."""

    @property
    def start(self) -> float:
        return float(self.boxes["seconds"][0])

    @property
    def end(self) -> float:
        return float(self.boxes["seconds"][-1])

    @property
    def vector(self) -> Floats:
        return mean_vector(np.stack([crop.vector for crop in self.crops]))

    def part(self, first: int, last: int) -> "Sighting":
        """Keep some of the boxes. If no crop is from their time, the best stands in."""
        boxes = self.boxes[first : last + 1]
        start, end = boxes["seconds"][[0, -1]].tolist()
        own = [crop for crop in self.crops if start <= crop.seconds <= end]
        return Sighting(boxes, own or [replace(self.crops[0], seconds=start)])


def interpolate(boxes: Boxes, axis: str, at: NDArray[np.floating | np.integer]) -> Floats:
    """Return the boxes between detections, at values of `seconds` or `frame`."""
    sides = [np.interp(at, boxes[axis], side) for side in boxes["xyxy"].T]
    return np.stack(sides, -1).astype(np.float32)
