"""Frames in, sightings out, with decoding, detection and association running side by side."""

from collections.abc import Generator, Iterator
from contextlib import closing

import cv2
from threadpoolctl import ThreadpoolController

from reid.encoder import Encoder
from tracker.association import DeepSortAssociator
from tracker.building import SightingBuilder
from tracker.detecting import detect_all
from tracker.detection.detector import Detector
from tracker.frames import Frame
from tracker.sightings import Sighting
from tracker.tuning import Tuning

_LIBRARIES = ThreadpoolController()


def track(
    frames: Iterator[Frame], detector: Detector, encoder: Encoder, tuning: Tuning
) -> Generator[tuple[float, list[Sighting]]]:
    """Yield, for each analysed frame, its time and the sightings that have just ended."""
    associator = DeepSortAssociator(
        encoder.model.card.thresholds.possible, tuning.min_score, tuning.memory_seconds
    )
    builder = SightingBuilder(encoder, associator, tuning.memory_seconds)
    seconds = 0.0
    # The stages already fill the cores, and idle library threads spin: that cost 30% of the speed.
    cv2.setNumThreads(1)
    with (
        _LIBRARIES.limit(limits=1, user_api="blas"),
        closing(detect_all(frames, detector, tuning)) as detected,
    ):
        for frame, detections in detected:
            seconds = frame.seconds
            yield seconds, builder.update(frame, detections)
    yield seconds, builder.finish()
