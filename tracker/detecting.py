"""Detections for every picture, from as few calls to the detector as are safe."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from reid.crops import Floats, Pixels
from tracker.detection.detector import Detections, Detector
from tracker.motion_gate import NO_CHANGE, MotionGate, is_settled
from tracker.prefetch import prefetch

SECOND_LOOKS = 2
"""How many of the still pictures after a doubtful result may be detected too."""


@dataclass(frozen=True)
class Picture:
    number: int
    seconds: float
    pixels: Pixels


@dataclass
class _Run:
    """A picture that needs the detector, and those after it in which nothing moves."""

    first: Picture
    changes: Floats
    still: list[Picture] = field(default_factory=list)


def detect_all(
    pictures: Iterator[Picture], detector: Detector, min_score: float, gate: MotionGate | None
) -> Generator[tuple[Picture, Detections]]:
    """Decode and detect side by side. A still picture gets the very same `Detections` again."""
    runner, runs = detector.runner, _runs(pictures, gate)
    before = Detections(np.empty((0, 4), np.float32), np.empty(0, np.float32))

    def submit() -> Iterator[tuple[list[_Run], Future[list[Detections]]]]:
        while batch := list(islice(runs, runner.batch_size)):
            yield batch, pool.submit(detector.detect, [r.first.pixels for r in batch], min_score)

    with (
        ThreadPoolExecutor(runner.parallel_calls, "detect") as pool,
        closing(prefetch(submit(), runner.parallel_calls + 2)) as batches,
    ):
        for batch, future in batches:
            for run, found in zip(batch, future.result(), strict=True):
                yield run.first, found
                latest, changes = found, run.changes
                for place, picture in enumerate(run.still):
                    if place < SECOND_LOOKS and not is_settled(before, latest, changes):
                        before, changes = latest, NO_CHANGE
                        [latest] = detector.detect([picture.pixels], min_score)
                    yield picture, latest
                before = latest


def _runs(pictures: Iterator[Picture], gate: MotionGate | None) -> Iterator[_Run]:
    run: _Run | None = None
    for picture in pictures:
        changes = gate.changes(picture.seconds, picture.pixels) if gate else NO_CHANGE
        if changes is not None:
            if run:
                yield run
            run = _Run(picture, changes)
        elif run:
            is_kept = len(run.still) < SECOND_LOOKS  # Later ones are never looked at.
            run.still.append(picture if is_kept else replace(picture, pixels=run.first.pixels))
    if run:
        yield run
