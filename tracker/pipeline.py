"""Frames in, sightings out. A file's stages run side by side, and a live camera's in turn."""

import math
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass

import cv2
from threadpoolctl import ThreadpoolController

from reid.crops import Floats
from reid.encoder import Encoder
from tracker.association import DeepSortAssociator
from tracker.building import SightingBuilder
from tracker.detecting import detect_all, detect_each
from tracker.detection.detector import Detector
from tracker.frames import Frame
from tracker.masks import Masks
from tracker.sightings import Sighting
from tracker.tuning import Tuning

REPORT_SECONDS = 1.0

_LIBRARIES = ThreadpoolController()


@dataclass(frozen=True)
class Step:
    seconds: float
    ended: list[Sighting]
    settled_until: float
    """All sightings that start before this have ended."""


@dataclass(frozen=True)
class LiveStep:
    frame: Frame | None
    """None once the frames have ended."""
    in_view: list[tuple[int | None, Floats]]
    """The frame's boxes, with their sightings' keys."""
    unfinished: list[Sighting]
    """Reported whenever one has a new crop, and otherwise once a second."""
    ended: list[Sighting]


def track(
    frames: Iterator[Frame], detector: Detector, encoder: Encoder, tuning: Tuning
) -> Generator[Step]:
    """Yield a step for each analysed frame, and a last one."""
    builder, seconds = _builder(encoder, tuning), 0.0
    with _one_thread_each(), closing(detect_all(frames, detector, tuning)) as detected:
        for frame, detections in detected:
            seconds = frame.seconds
            yield Step(seconds, builder.update(frame, detections), builder.settled_until())
    yield Step(seconds, builder.finish(), seconds)


def track_live(
    frames: Iterator[Frame], detector: Detector, encoder: Encoder, tuning: Tuning, masks: Masks
) -> Iterator[LiveStep]:
    """Take every frame that is given, and report people while they are still in view."""
    builder, reported_at = _builder(encoder, tuning), -math.inf
    reported: set[tuple[int | None, float]] = set()
    _one_thread_each()  # Never undone, because other cameras go on.
    for frame, detections in detect_each(frames, detector, tuning, masks):
        ended, pieces = builder.update(frame, detections), builder.unfinished()
        crops = {(piece.key, crop.seconds) for piece in pieces for crop in piece.choice.crops}
        unfinished = []
        if not crops <= reported or frame.seconds - reported_at >= REPORT_SECONDS:
            unfinished = [piece.as_sighting() for piece in pieces]
            reported, reported_at = crops, frame.seconds
        yield LiveStep(frame, builder.in_view(), unfinished, ended)
    yield LiveStep(None, [], [], builder.finish())


def _builder(encoder: Encoder, tuning: Tuning) -> SightingBuilder:
    associator = DeepSortAssociator(
        encoder.model.card.thresholds.possible, tuning.min_score, tuning.memory_seconds
    )
    return SightingBuilder(encoder, associator, tuning.memory_seconds)


def _one_thread_each() -> AbstractContextManager[object]:
    """The stages already fill the cores, and idle library threads spin: that cost 30%."""
    cv2.setNumThreads(1)
    limits: AbstractContextManager[object] = _LIBRARIES.limit(limits=1, user_api="blas")
    return limits
