"""Frames in, sightings out, with decoding, detection and association running side by side."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from reid.crops import Floats, Pixels
from reid.encoder import Encoder
from tracker.association import Associator, DeepSortAssociator
from tracker.boxes import cut
from tracker.crop_choice import CropChoice, view_quality
from tracker.detecting import Picture, detect_all
from tracker.detection.detector import Detections, Detector
from tracker.motion_gate import MotionGate
from tracker.sightings import BOX, Sighting
from tracker.video import VideoFile, sample

CONTINUE_SCORE_SHARE = 0.5
"""A detection this much less sure than one that starts a track may still continue one."""
MIN_SEEN_SECONDS = 0.5
"""Briefer tracks are noise. Each detection stands for the time since the frame before."""
LONGEST_SIGHTING_SECONDS = 600
"""Someone who stays longer gets a new sighting, which keeps memory flat."""


@dataclass(frozen=True)
class Tuning:
    frames_per_second: float
    min_score: float
    memory_seconds: float
    motion_gate: bool


@dataclass
class _Track:
    boxes: list[tuple[float, int, Floats]] = field(default_factory=list)
    seen_seconds: float = 0
    choice: CropChoice = field(default_factory=CropChoice)


class _FrameVectors:
    """Embeds a frame's detections when they are asked for, and none of them twice."""

    def __init__(self, encoder: Encoder, pixels: Pixels, detections: Detections) -> None:
        self.detections = detections
        self.crops = [cut(pixels, xyxy) for xyxy in detections.xyxy]
        self._encoder = encoder
        self._known: dict[int, Floats] = {}

    def __call__(self, indices: list[int]) -> Floats:
        missing = [index for index in indices if index not in self._known]
        vectors = self._encoder.embed([self.crops[index] for index in missing])
        self._known.update(zip(missing, vectors, strict=True))
        return np.array([self._known[index] for index in indices], np.float32)


class SightingBuilder:
    """Follows one camera's detections, and hands over each sighting as it ends."""

    def __init__(self, encoder: Encoder, associator: Associator) -> None:
        self._encoder, self._associator = encoder, associator
        self._tracks: dict[int, _Track] = {}
        self._seconds = 0.0
        self._vectors: _FrameVectors | None = None

    def update(self, picture: Picture, detections: Detections) -> list[Sighting]:
        """Where nothing has moved, pass the same detections again."""
        seconds, interval = picture.seconds, picture.seconds - self._seconds
        self._seconds = seconds
        last = self._vectors
        if last and last.detections is detections:
            vectors = last
        else:
            vectors = self._vectors = _FrameVectors(self._encoder, picture.pixels, detections)
        live = self._associator.update(seconds, detections, vectors)
        ended = [
            track_id
            for track_id, track in self._tracks.items()
            if track_id not in live or seconds - track.boxes[0][0] >= LONGEST_SIGHTING_SECONDS
        ]
        sightings = self._end(ended)

        views = view_quality(detections, *picture.pixels.shape[:2]).tolist()
        wanted: dict[int, CropChoice] = {}
        for track_id, index in live.items():
            if index is not None:
                track = self._tracks.setdefault(track_id, _Track())
                track.boxes.append((seconds, picture.number, detections.xyxy[index]))
                track.seen_seconds += interval
                is_new_view = vectors is not last or not track.choice.crops
                if is_new_view and track.choice.wants(seconds, views[index]):
                    wanted[index] = track.choice
        for (index, choice), vector in zip(wanted.items(), vectors(list(wanted)), strict=True):
            choice.offer(seconds, views[index], vectors.crops[index], vector)
        return sightings

    def finish(self) -> list[Sighting]:
        return self._end(list(self._tracks))

    def _end(self, track_ids: list[int]) -> list[Sighting]:
        return [
            Sighting(np.array(track.boxes, BOX), track.choice.crops)
            for track in map(self._tracks.pop, track_ids)
            if track.seen_seconds >= MIN_SEEN_SECONDS
        ]


def track(
    pictures: Iterator[Picture], detector: Detector, encoder: Encoder, tuning: Tuning
) -> Generator[tuple[float, list[Sighting]]]:
    """Yield, for each picture, its time and the sightings that have just ended."""
    associator = DeepSortAssociator(
        encoder.model.card.thresholds.possible, tuning.min_score, tuning.memory_seconds
    )
    builder = SightingBuilder(encoder, associator)
    gate = MotionGate(detector.size, tuning.frames_per_second) if tuning.motion_gate else None
    min_score, seconds = tuning.min_score * CONTINUE_SCORE_SHARE, 0.0
    # The stages already fill the cores, and idle library threads spin: that cost 30% of the speed.
    cv2.setNumThreads(1)
    with (
        threadpool_limits(1, "blas"),
        closing(detect_all(pictures, detector, min_score, gate)) as detected,
    ):
        for picture, detections in detected:
            seconds = picture.seconds
            yield seconds, builder.update(picture, detections)
    yield seconds, builder.finish()


def pictures_of(video: VideoFile, tuning: Tuning) -> Iterator[Picture]:
    """Convert only the frames that will be analysed."""
    for frame in sample(video.frames(), tuning.frames_per_second):
        yield Picture(frame.number, frame.seconds, video.pixels(frame))
