"""Detections for every frame, from as little work by the detector as is safe."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from tracker.detection.detector import Detections, Detector
from tracker.following import Follower
from tracker.frames import Frame
from tracker.motion_gate import Changes, MotionGate
from tracker.prefetch import prefetch

FRAMES_AHEAD = 16


@dataclass
class _Step:
    frame: Frame
    changes: Changes | None
    batch: Future[list[Detections]] | None = None
    place: int = 0

    def whole(self) -> Detections | None:
        return self.batch.result()[self.place] if self.batch else None


def detect_all(
    frames: Iterator[Frame], detector: Detector, min_score: float, gate: MotionGate | None
) -> Generator[tuple[Frame, Detections]]:
    """Decode, detect in whole frames and follow people between those, all side by side."""
    runner, follower = detector.runner, Follower(detector, min_score)

    def detect(steps: list[_Step]) -> list[Detections]:
        return detector.detect_in_frames([step.frame for step in steps], min_score)

    def plan() -> Iterator[_Step]:
        steps = (_Step(frame, gate.changes(frame) if gate else None) for frame in frames)
        while batch := list(islice(steps, runner.batch_size)):
            if whole := [step for step in batch if not step.changes or step.changes.needs_whole]:
                future = pool.submit(detect, whole)
                for place, step in enumerate(whole):
                    step.batch, step.place = future, place
            yield from batch

    ahead = FRAMES_AHEAD + runner.parallel_calls * runner.batch_size
    with (
        ThreadPoolExecutor(runner.parallel_calls, "detect") as pool,
        closing(prefetch(plan(), ahead)) as planned,
    ):
        followed = ((s.frame, follower.update(s.frame, s.changes, s.whole())) for s in planned)
        yield from prefetch(followed, 4)
