"""When, by this computer's clock, a stream's second zero was."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

from tracker.live.connection import CameraDown, CodedPicture

SETTLING_SECONDS = 0.5
"""Cameras greet a new reader with a burst of older pictures, which must pass first."""
WINDOW_SECONDS = 10
KEYFRAME_SECONDS = 60


def with_origins(pictures: Iterator[CodedPicture]) -> Iterator[tuple[CodedPicture, float]]:
    """Yield from the first keyframe on, each picture with the Unix time of second zero.

    The network can only delay a picture, so of the recent ones the least delayed is believed.
    """
    held: list[CodedPicture] = []
    first_arrival = None
    for picture in pictures:
        first_arrival = first_arrival or picture.arrived_at
        if held or picture.is_key:
            held.append(picture)
            if picture.arrived_at - held[0].arrived_at >= SETTLING_SECONDS:
                break
        elif picture.arrived_at - first_arrival > KEYFRAME_SECONDS:
            raise CameraDown(f"it sends no keyframe for {KEYFRAME_SECONDS} s")
    if not held:
        return
    candidates = deque([(held[-1].arrived_at, min(p.arrived_at - p.seconds for p in held))])
    for picture in chain(held, pictures):
        origin = picture.arrived_at - picture.seconds
        while candidates and candidates[-1][1] >= origin:
            candidates.pop()
        candidates.append((picture.arrived_at, origin))
        while abs(picture.arrived_at - candidates[0][0]) > WINDOW_SECONDS:
            candidates.popleft()
        yield picture, candidates[0][1]
