"""Short H.264 clips that any browser plays, with one person boxed."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from tracker.frames import sample
from tracker.sightings import Boxes, interpolate
from tracker.video import UnreadableVideo, VideoFile

MARGIN_SECONDS = 1.0
LONGEST_SECONDS = 30.0
LONGEST_SIDE = 960
MAX_RATE = 15
BOX_COLOUR = (255, 214, 0)
TIME_BASE = Fraction(1, 1000)


def clip_span(start: float, end: float, best_view: float) -> tuple[float, float]:
    """Return the whole pass, or for a long one the part around its best view."""
    first, last = max(0, start - MARGIN_SECONDS), end + MARGIN_SECONDS
    first = max(first, min(best_view - LONGEST_SECONDS / 2, last - LONGEST_SECONDS))
    return first, min(last, first + LONGEST_SECONDS)


def write_clip(
    video: VideoFile,
    boxes: Boxes,
    span: tuple[float, float],
    target: Path,
    seek_table: bytes | None,
) -> None:
    scale = min(1, LONGEST_SIDE / max(video.width, video.height))
    first, last = span
    # Boxes are held for a moment at each end, since frames fall between detections.
    boxed_from, boxed_until = boxes["seconds"][0] - 0.1, boxes["seconds"][-1] + 0.1
    frames = video.frames_from(first, seek_table)
    with av.open(str(target), "w", "mp4", options={"movflags": "faststart"}) as output:
        stream = output.add_stream("libx264", MAX_RATE, {"preset": "ultrafast", "crf": "25"})
        stream.width = max(2, round(video.width * scale) // 2 * 2)
        stream.height = max(2, round(video.height * scale) // 2 * 2)
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", TIME_BASE
        written = 0
        for frame in sample(frames, MAX_RATE):
            if frame.seconds > last:
                break
            if frame.seconds < first:
                continue
            pixels = frame.pixels((stream.height, stream.width))
            if boxed_from <= frame.seconds <= boxed_until:
                xyxy = interpolate(boxes, "seconds", np.array(frame.seconds)) * scale
                left, top, right, bottom = xyxy.round().astype(int).tolist()
                cv2.rectangle(pixels, (left, top), (right, bottom), BOX_COLOUR, 2)
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            picture.pts, picture.time_base = round((frame.seconds - first) / TIME_BASE), TIME_BASE
            output.mux(stream.encode(picture))
            written += 1
        if not written:
            raise UnreadableVideo(f"it has no pictures at {first:.1f} s")
        output.mux(stream.encode(None))
