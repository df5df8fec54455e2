"""Parts of a body, and how a picture of one is put before an encoder that learnt whole bodies."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from reid.crops import Pixels, resize


class Part(StrEnum):
    whole = "whole body"
    head = "head and shoulders"
    upper_body = "upper body"
    knees_up = "head to knees"
    chest_down = "chest to feet"
    lower_body = "lower body"
    side = "one side"


ROWS = {
    Part.whole: (0, 1),
    Part.head: (0, 0.3),
    Part.upper_body: (0, 0.5),
    Part.knees_up: (0, 0.7),
    Part.chest_down: (0.25, 1),
    Part.lower_body: (0.5, 1),
    Part.side: (0, 1),
}
"""Where each part starts and ends, as shares of a person's height."""


@dataclass(frozen=True)
class View:
    """What a crop shows."""

    part: Part
    clear_share: float = 1
    """Of its height. Below that, something stands in front of the person."""
    is_right_side: bool = False

    def cut(self, crop: Pixels, part: Part) -> Pixels:
        """Return this view's own part, or one inside it."""
        top, bottom = ROWS[self.part]
        scale = len(crop) * self.clear_share / (bottom - top)
        first, last = ((edge - top) * scale for edge in ROWS[part])
        return crop[
            int(first) : max(round(last), int(first) + 1), :: -1 if self.is_right_side else 1
        ]


VIEWS = (
    *map(View, Part),
    View(Part.side, is_right_side=True),
    View(Part.upper_body, clear_share=0.55),
)


def share_of_body(part: Part) -> float:
    top, bottom = ROWS[part]
    return 0.5 if part == Part.side else bottom - top


def shared_part(one: Part, other: Part) -> Part | None:
    """Return the largest part that both show. A side is another side from every camera."""
    if Part.side in (one, other):
        return None
    top, bottom = max(ROWS[one][0], ROWS[other][0]), min(ROWS[one][1], ROWS[other][1])
    inside = [p for p in Part if p != Part.side and top <= ROWS[p][0] and ROWS[p][1] <= bottom]
    return max(inside, key=share_of_body, default=None)


def on_canvas(picture: Pixels, part: Part, height: int, width: int) -> Pixels:
    """Put a part where it belongs, and draw its edge out over the rest.

    A plain fill would be taken for clothes. A side is completed by its mirror image.
    """
    if part == Part.side:
        return resize(np.hstack([picture, picture[:, ::-1]]), height, width)
    top, bottom = ROWS[part]
    # An upper body does best halfway between its true size and the whole height.
    first, last = round(top * height), round((1 + bottom) / 2 * height)
    placed = resize(picture, last - first, width)
    return np.asarray(cv2.copyMakeBorder(placed, first, height - last, 0, 0, cv2.BORDER_REPLICATE))
