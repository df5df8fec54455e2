"""Videos for tests, made from the photos that Ultralytics ships."""

from fractions import Fraction
from functools import cache

import av
import numpy as np

from reid.crops import resize
from tracker.detection.calibration import sample_photos
from tracker.frames import Frame, Geometry

RATE = 10
PEOPLE = {"pale": (45, 395, 245, 905), "dark": (220, 402, 348, 862)}
"""Two people in `bus.jpg`, named for their coats."""


@cache
def street_photo():
    return sample_photos()["bus"]


def person(name):
    left, top, right, bottom = PEOPLE[name]
    return street_photo()[top:bottom, left:right]


def walk(name, seconds, height=260):
    """Yield frames in which one person crosses a plain scene from left to right."""
    cutout = resize(person(name), height, round(height * person(name).shape[1] / len(person(name))))
    for index in range(round(seconds * RATE)):
        frame = empty_scene()
        left = 60 + 10 * index
        frame[50 : 50 + height, left : left + cutout.shape[1]] = cutout
        yield frame


def empty_scene():
    return np.full((360, 640, 3), 130, np.uint8)


def pause(seconds):
    return [empty_scene() for _ in range(round(seconds * RATE))]


def as_another_camera(frames):
    return [(frame[:, ::-1] * [0.88, 0.9, 0.95]).astype(np.uint8) for frame in frames]


def as_frame(number, seconds, pixels):
    picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
    return Frame(number, seconds, picture, Geometry(pixels.shape[:2]))


def write_video(path, frames, *, times=None, codec="libx264", container=None, prepare=None):
    frames = list(frames)
    with av.open(f"file:{path}", "w", container) as output:
        stream = output.add_stream(codec, RATE)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.codec_context.gop_size = "yuv420p", RATE
        if prepare:
            prepare(stream)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = index if times is None else round(times[index] * RATE)
            frame.time_base = Fraction(1, RATE)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path
