"""Decoded frames, which become upright RGB only when, and as large as, they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from reid.crops import Floats, Pixels, resize

Size = tuple[int, int]
"""Height and width."""

PLANAR_FORMATS = ("yuv420p", "yuvj420p")
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}
"""Of red and blue, by FFmpeg's numbers for BT.709 and BT.2020."""
NEAREST_CONVERTIBLE = {3: 2, 8: 2} | dict.fromkeys(range(10, 18), 9)
"""FFmpeg refuses to convert from these rare colour spaces."""
BT601_WEIGHTS = 0.299, 0.114


@dataclass(frozen=True)
class Geometry:
    """A stream is shown upright, with square pixels, at the size of its first picture."""

    size: Size
    quarter_turns: int = 0

    @classmethod
    def of(cls, first: av.VideoFrame, pixel_aspect: Fraction | None) -> "Geometry":
        turns, width = round(first.rotation / 90) % 4, round(first.width * (pixel_aspect or 1))
        return cls((width, first.height) if turns % 2 else (first.height, width), turns)


@dataclass
class Frame:
    number: int
    """Counted from 1."""
    seconds: float
    """Since the start of the video, by the stream's own timestamps."""
    picture: av.VideoFrame
    geometry: Geometry

    @property
    def size(self) -> Size:
        return self.geometry.size

    def pixels(self, size: Size | None = None, xyxy: Floats | None = None) -> Pixels:
        """Return the frame, or a box in it, at any size.

        FFmpeg would convert the whole picture, which costs more than cutting and shrinking first.
        """
        if self.picture.format.name not in PLANAR_FORMATS:
            space = self.picture.colorspace
            self.picture.colorspace = NEAREST_CONVERTIBLE.get(space, space)
            self.picture = self.picture.reformat(
                format=PLANAR_FORMATS[0],
                dst_colorspace=Colorspace.ITU601,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
        picture, turns, size = self.picture, self.geometry.quarter_turns, size or self.size
        planes = []
        for plane in picture.planes:
            rows = np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)
            part = rows[:, : plane.width]
            if xyxy is not None:
                part = _turned(self._cut(_turned(part, turns), xyxy), -turns)
            planes.append(resize(part, *size[:: -1 if turns % 2 else 1]))
        is_full_range = picture.color_range == ColorRange.JPEG or "j" in picture.format.name
        rgb = cv2.transform(cv2.merge(planes), _to_rgb(picture.colorspace, is_full_range))
        return np.ascontiguousarray(_turned(np.asarray(rgb, np.uint8), turns))

    def _cut(self, plane: Pixels, xyxy: Floats) -> Pixels:
        down, across = (own / shown for own, shown in zip(plane.shape, self.size, strict=True))
        left, top, right, bottom = xyxy.tolist()
        rows = _span(top * down, bottom * down, len(plane))
        return plane[rows, _span(left * across, right * across, plane.shape[1])]


def _turned(pixels: Pixels, quarter_turns: int) -> Pixels:
    return np.rot90(pixels, quarter_turns) if quarter_turns else pixels


def _span(first: float, last: float, length: int) -> slice:
    start = min(round(first), length - 1)
    return slice(start, max(round(last), start + 1))


@cache
def _to_rgb(colour_space: int, is_full_range: bool) -> Floats:
    red, blue = LUMA_WEIGHTS.get(colour_space, BT601_WEIGHTS)
    luma = np.array([red, 1 - red - blue, blue])
    to_yuv = np.array(
        [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    )
    matrix = np.linalg.inv(to_yuv) * (1 if is_full_range else 255 / np.array([219, 224, 224]))
    offsets = -matrix @ [0 if is_full_range else 16, 128, 128]
    return np.column_stack([matrix, offsets]).astype(np.float32)


def slot_of(seconds: float, per_second: float) -> int:
    return int(seconds * per_second + 1e-3)


def sample(frames: Iterator[Frame], per_second: float) -> Iterator[Frame]:
    """Yield the first frame of each time slot."""
    last_slot = -1
    for frame in frames:
        if (slot := slot_of(frame.seconds, per_second)) > last_slot:
            last_slot = slot
            yield frame
