"""Detections for every analysed frame, from as little work by the detector as is safe."""

import math
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

from tracker.detection.detector import Detections, Detector
from tracker.following import Follower
from tracker.frames import Frame, sample
from tracker.masks import Masks, outside
from tracker.motion_gate import Changes, MotionGate
from tracker.prefetch import prefetch
from tracker.tuning import Tuning

FRAMES_AHEAD, PIXELS_AHEAD = 16, 150_000_000


@dataclass
class _Step:
    frame: Frame
    changes: Changes | None
    batch: Future[list[Detections]] | None = None
    place: int = 0

    @property
    def needs_whole(self) -> bool:
        return not self.changes or self.changes.needs_whole


class _Stages:
    """Planning, detecting in whole frames, and following people between those."""

    def __init__(self, detector: Detector, tuning: Tuning, masks: Masks = ()) -> None:
        self._detector, self._tuning, self._masks = detector, tuning, masks
        self._follower = Follower(detector, tuning)
        self._gate = MotionGate(detector, tuning.frames_per_second, masks)
        self._found = self._kept = Detections.none()

    def plan(self, frame: Frame) -> _Step:
        return _Step(frame, self._gate.changes(frame) if self._tuning.motion_gate else None)

    def detect(self, steps: list[_Step]) -> list[Detections]:
        frames = [step.frame for step in steps]
        return self._detector.detect_in_frames(frames, self._tuning.continue_score)

    def follow(self, step: _Step, whole: Detections | None) -> tuple[Frame, Detections]:
        found = self._follower.update(step.frame, step.changes, whole) if step.changes else whole
        assert found is not None
        if found is not self._found:  # A still frame must keep the very same detections.
            self._found, self._kept = found, outside(self._masks, found, step.frame.size)
        return step.frame, self._kept


def detect_each(
    frames: Iterator[Frame], detector: Detector, tuning: Tuning, masks: Masks
) -> Iterator[tuple[Frame, Detections]]:
    """Finish each frame before asking for the next, which a live camera has yet to take."""
    stages = _Stages(detector, tuning, masks)
    for step in map(stages.plan, frames):
        yield stages.follow(step, stages.detect([step])[0] if step.needs_whole else None)


def detect_all(
    frames: Iterator[Frame], detector: Detector, tuning: Tuning
) -> Generator[tuple[Frame, Detections]]:
    """Decode, detect in whole frames and follow people between those, all side by side."""
    if (first := next(frames, None)) is None:
        return
    runner, stages = detector.runner, _Stages(detector, tuning)

    def follow(step: _Step) -> tuple[Frame, Detections]:
        return stages.follow(step, step.batch.result()[step.place] if step.batch else None)

    def plan() -> Iterator[_Step]:
        steps = map(stages.plan, sample(chain([first], frames), tuning.frames_per_second))
        while batch := list(islice(steps, runner.batch_size)):
            if whole := [step for step in batch if step.needs_whole]:
                future = pool.submit(stages.detect, whole)
                for place, step in enumerate(whole):
                    step.batch, step.place = future, place
            yield from batch

    ahead = FRAMES_AHEAD + runner.parallel_calls * runner.batch_size
    ahead = max(2, min(ahead, PIXELS_AHEAD // math.prod(first.size)))
    pool = ThreadPoolExecutor(runner.parallel_calls, "detect")
    try:
        with closing(prefetch(plan(), ahead)) as planned:
            yield from prefetch(map(follow, planned), 4)
    finally:
        pool.shutdown(cancel_futures=True)
