from functools import cache

import numpy as np
import pytest

from tests import media
from tracker.boxes import iou
from tracker.detection.detector import Detections
from tracker.following import Follower
from tracker.motion_gate import MotionGate
from tracker.pipeline import track
from tracker.tuning import Tuning

RATE = 5


@cache
def noisy_scene(number):
    noise = np.random.default_rng(number).integers(-8, 9, media.empty_scene().shape)
    return (media.empty_scene() + noise).astype(np.uint8)


def with_patch(number, left, top, height, width, level):
    frame = noisy_scene(number).copy()
    frame[top : top + height, left : left + width] = level
    return frame


@pytest.fixture
def looks(shared, models):
    def run(frames, times=None):
        """Give a letter per frame: W for the whole of it, p for parts, and a dot for nothing."""
        gate, times = MotionGate(models.detector(), RATE), times or np.arange(len(frames)) / RATE
        changes = [
            gate.changes(media.as_frame(1, *pair)) for pair in zip(times, frames, strict=True)
        ]
        return "".join("W" if c.needs_whole else "p" if c.cells.any() else "." for c in changes)

    return run


def test_a_still_noisy_scene_is_detected_every_five_seconds(looks):
    assert looks([noisy_scene(number) for number in range(26)]) == "W" + "." * 24 + "W"


def test_someone_who_barely_shows_is_looked_for_within_a_second(looks):
    frames = [noisy_scene(0), *(with_patch(n, 300, 100, 40, 16, 118) for n in range(1, 6))]
    assert looks(frames) == "W....W"
    assert looks(frames, [0.04, 0.2, 0.4, 0.6, 0.8, 1.0]) == "W....W"


@pytest.mark.parametrize("left", [0, 301, 302, 634])
def test_someone_tiny_opens_it_on_arriving_and_on_leaving(looks, left):
    visit = [with_patch(number, left, 101, height=16, width=6, level=90) for number in (1, 2)]
    assert looks([noisy_scene(0), *visit, noisy_scene(3)]) == "Wp.p"


def test_swaying_is_stillness_and_creeping_is_not(looks):
    assert looks([with_patch(0, left, 50, 200, 80, 20) for left in (100, 102, 98, 101)]) == "W..."
    assert looks([with_patch(0, left, 50, 200, 80, 20) for left in range(100, 113, 3)]) == "W.p.p"


def test_a_change_of_light_is_no_job_for_a_mosaic(looks):
    assert looks([noisy_scene(0), noisy_scene(1) // 2]) == "WW"


def sightings(models, frames, gate):
    timed = (media.as_frame(n + 1, n / RATE, frame) for n, frame in enumerate(frames))
    steps = track(timed, models.detector(), models.encoder(), Tuning(RATE, 0.45, 2, gate))
    return [sighting for step in steps for sighting in step.ended]


def visit(seconds):
    standing = [next(media.walk("dark", 1)).copy() for _ in range(RATE * seconds)]
    return [*media.pause(0.7), *standing, *media.pause(0.3)]


@pytest.mark.parametrize("seconds", [1, 4])
def test_someone_who_stands_still_is_seen_as_without_the_gate(models, seconds):
    [gated], [plain] = (sightings(models, visit(seconds), gate) for gate in (True, False))
    assert (gated.start, gated.end) == pytest.approx((1.4, 1.2 + seconds))
    assert np.array_equal(gated.boxes["frame"], plain.boxes["frame"])
    assert iou(gated.boxes["xyxy"], plain.boxes["xyxy"]).min() > 0.85
    assert gated.vector @ plain.vector > 0.9


@pytest.mark.parametrize(
    ("seconds", "counts"), [(1, [0, 1, 1]), (0, [1, 0, 0])], ids=["missed", "imagined"]
)
def test_one_mistake_of_the_detector_is_not_repeated(models, seconds, counts):
    detector, before = models.detector(), media.as_frame(1, 0, media.empty_scene())
    gate, follower = MotionGate(detector, RATE), Follower(detector, Tuning(RATE, 0.45, 2, True))
    follower.update(before, gate.changes(before), Detections.none())
    [someone] = detector.detect_in_frames([media.as_frame(1, 0, visit(1)[7])], 0.3)
    found = []
    for number, whole in enumerate([Detections.none() if seconds else someone, None, None], 2):
        frame = media.as_frame(number, number / RATE, visit(seconds)[7])
        found.append(len(follower.update(frame, gate.changes(frame), whole)))
    assert found == counts
