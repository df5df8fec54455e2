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


def detect_all(
    frames: Iterator[Frame], detector: Detector, tuning: Tuning
) -> Generator[tuple[Frame, Detections]]:
    """Decode, detect in whole frames and follow people between those, all side by side."""
    if (first := next(frames, None)) is None:
        return
    runner, follower = detector.runner, Follower(detector, tuning)
    gate = MotionGate(detector, tuning.frames_per_second) if tuning.motion_gate else None

    def detect(steps: list[_Step]) -> list[Detections]:
        return detector.detect_in_frames([step.frame for step in steps], tuning.continue_score)

    def follow(step: _Step) -> tuple[Frame, Detections]:
        whole = step.batch.result()[step.place] if step.batch else None
        found = follower.update(step.frame, step.changes, whole) if step.changes else whole
        assert found is not None
        return step.frame, found

    def plan() -> Iterator[_Step]:
        analysed = sample(chain([first], frames), tuning.frames_per_second)
        steps = (_Step(frame, gate.changes(frame) if gate else None) for frame in analysed)
        while batch := list(islice(steps, runner.batch_size)):
            if whole := [step for step in batch if not step.changes or step.changes.needs_whole]:
                future = pool.submit(detect, whole)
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
