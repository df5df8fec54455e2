"""H.264 clips that any browser plays, with one person boxed or everyone else blurred."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import Colorspace, VideoReformatter

from reid.crops import Pixels, resize
from tracker.frames import Frame, sample
from tracker.sightings import Boxes, interpolate
from tracker.video import UnreadableVideo, Video

MARGIN_SECONDS = 1.0
LONGEST_SECONDS = 30.0
BOX_COLOUR = (255, 214, 0)
HELD_SECONDS = 0.1
"""Boxes are held for a moment at each end, since frames fall between detections."""
BLURRED_CELLS = 24
"""Across the longer side. A face that fills a tenth of the picture becomes two blots."""
HEAD_SHARE, HEAD_WIDTHS = 0.25, 1.3
"""How far down a box a face can reach. Behind someone, a box may hold little but the head."""
TIME_BASE = Fraction(1, 1000)


@dataclass(frozen=True)
class Quality:
    longest_side: int
    rate: int
    options: dict[str, str]


PREVIEW = Quality(960, 15, {"preset": "ultrafast", "tune": "zerolatency", "crf": "25", "g": "15"})
HANDOVER = Quality(1920, 30, {"preset": "veryfast", "crf": "20"})


@dataclass(frozen=True)
class Clip:
    video: Video
    seek_table: bytes | None
    span: tuple[float, float]
    time_scale: float = 1
    boxes: Boxes | None = None
    bystanders: Sequence[Boxes] | None = None
    """If given, all is blurred but the box, so that nobody whom the detector missed shows."""

    def frames(self, rate: int) -> Iterator[Frame]:
        first, last = self.span
        shown = None
        for frame in sample(self.video.frames_from(first, self.seek_table), rate / self.time_scale):
            if frame.seconds > last:
                break
            if frame.seconds >= first:
                yield (shown := frame)
        if shown is None:
            raise UnreadableVideo(f"it has no pictures at {first:.1f} s")

    def draw(self, frame: Frame, longest_side: int) -> Pixels:
        scale = min(1, longest_side / max(frame.size))
        height, width = (max(2, round(side * scale) // 2 * 2) for side in frame.size)
        pixels = frame.pixels((height, width))
        box = None if self.boxes is None else box_at(self.boxes, frame.seconds, scale)
        if self.bystanders is not None:
            others = (box_at(boxes, frame.seconds, scale) for boxes in self.bystanders)
            pixels = _blurred(pixels, box, [other for other in others if other])
        if box:
            cv2.rectangle(pixels, box[:2], box[2:], BOX_COLOUR, 2)
        return pixels


def clip_span(start: float, end: float, best_view: float) -> tuple[float, float]:
    """Return the whole pass, or for a long one the part around its best view."""
    first, last = whole_span(start, end)
    first = max(first, min(best_view - LONGEST_SECONDS / 2, last - LONGEST_SECONDS))
    return first, min(last, first + LONGEST_SECONDS)


def whole_span(start: float, end: float) -> tuple[float, float]:
    return max(0, start - MARGIN_SECONDS), end + MARGIN_SECONDS


def box_at(boxes: Boxes, seconds: float, scale: float) -> list[int] | None:
    if not boxes["seconds"][0] - HELD_SECONDS <= seconds <= boxes["seconds"][-1] + HELD_SECONDS:
        return None
    return [
        round(side * scale) for side in interpolate(boxes, "seconds", np.array(seconds)).tolist()
    ]


def stream_clip(clip: Clip) -> Generator[bytes]:
    """Yield fragmented MP4 as it is made, so that a player need not wait for the end."""
    options = {"movflags": "empty_moov+default_base_moof", "frag_duration": "300000"}
    made: list[bytes] = []

    def write(data: bytes) -> int:
        made.append(data)
        return len(data)

    # A writer that cannot seek keeps the muxer from going back to patch what has been sent.
    pipe = SimpleNamespace(write=write)
    with av.open(pipe, "w", "mp4", options=options | {"flush_packets": "1"}) as output:
        for _ in _encode(clip, output, PREVIEW):
            yield from made
            made.clear()
    yield from made


def write_clip(clip: Clip, target: Path) -> None:
    with av.open(str(target), "w", "mp4", options={"movflags": "faststart"}) as output:
        for _ in _encode(clip, output, HANDOVER):
            pass


def _encode(clip: Clip, output: OutputContainer, quality: Quality) -> Iterator[None]:
    stream = output.add_stream("libx264", quality.rate, quality.options)
    stream.pix_fmt, stream.codec_context.time_base = "yuv420p", TIME_BASE
    stream.codec_context.colorspace = Colorspace.ITU601  # Players would guess by the size.
    reformatter, stamp = VideoReformatter(), -1
    for frame in clip.frames(quality.rate):
        pixels = clip.draw(frame, quality.longest_side)
        if stamp < 0:
            stream.height, stream.width = pixels.shape[:2]
        rgb = av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
        picture = reformatter.reformat(rgb, format="yuv420p", threads=1)
        stamp = max(stamp + 1, round((frame.seconds - clip.span[0]) * clip.time_scale / TIME_BASE))
        picture.pts, picture.time_base = stamp, TIME_BASE
        output.mux(stream.encode(picture))
        yield
    output.mux(stream.encode(None))


def _blurred(pixels: Pixels, box: list[int] | None, others: list[list[int]]) -> Pixels:
    height, width = pixels.shape[:2]
    cells = (max(1, side * BLURRED_CELLS // max(height, width)) for side in (height, width))
    blurred, clear = resize(resize(pixels, *cells), height, width), np.zeros((height, width), bool)
    if box:
        clear[box[1] : box[3], box[0] : box[2]] = True
    for left, top, right, bottom in others:
        head = max(HEAD_SHARE * (bottom - top), HEAD_WIDTHS * (right - left))
        clear[top : min(bottom, top + round(head)), left:right] = False
    np.copyto(blurred, pixels, where=clear[..., None])
    return blurred
