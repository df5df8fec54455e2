from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from tests import media
from tracker.detecting import Picture
from tracker.detection.detector import Detections
from tracker.motion_gate import MotionGate
from tracker.pipeline import Tuning, track

RATE = 5


@cache
def noisy_scene(number):
    noise = np.random.default_rng(number).integers(-12, 13, media.empty_scene().shape)
    return (media.empty_scene() + noise).astype(np.uint8)


def with_patch(number, left, top, height, width, level):
    frame = noisy_scene(number).copy()
    frame[top : top + height, left : left + width] = level
    return frame


def opened(frames, times=None):
    gate, times = MotionGate(640, RATE), times or [n / RATE for n in range(len(frames))]
    return [n for n, frame in enumerate(frames) if gate.changes(times[n], frame) is not None]


def test_a_still_noisy_scene_is_detected_once_a_second():
    assert opened([noisy_scene(number) for number in range(11)]) == [0, 5, 10]


def test_uneven_timestamps_do_not_stretch_the_gap():
    times = [0.04, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2]
    assert opened([noisy_scene(0)] * 7, times) == [0, 5]


@pytest.mark.parametrize("left", [0, 301, 302, 634])
def test_someone_tiny_opens_it_on_arriving_and_on_leaving(left):
    visit = [with_patch(number, left, 101, height=16, width=6, level=90) for number in (1, 2)]
    assert opened([noisy_scene(0), *visit, noisy_scene(3)]) == [0, 1, 3]


def test_swaying_is_stillness_and_creeping_is_not():
    assert opened([with_patch(0, left, 50, 200, 80, 20) for left in (100, 102, 98, 101)]) == [0]
    assert opened([with_patch(0, left, 50, 200, 80, 20) for left in range(100, 113, 3)]) == [
        0,
        2,
        4,
    ]


def sightings(models, frames, gate, detector=None):
    pictures = (Picture(n + 1, n / RATE, frame) for n, frame in enumerate(frames))
    tuning = Tuning(RATE, 0.45, 2, gate)
    steps = track(pictures, detector or models.detector(), models.encoder(), tuning)
    return [sighting for _, ended in steps for sighting in ended]


def visit(seconds):
    standing = [next(media.walk("dark", 1)).copy() for _ in range(RATE * seconds)]
    return [*media.pause(0.7), *standing, *media.pause(0.3)]


@pytest.mark.parametrize("seconds", [1, 4])
def test_someone_who_stands_still_is_seen_as_without_the_gate(models, seconds):
    [gated], [plain] = (sightings(models, visit(seconds), gate) for gate in (True, False))
    assert (gated.start, gated.end) == pytest.approx((1.4, 1.2 + seconds))
    assert np.array_equal(gated.boxes, plain.boxes)
    assert gated.vector @ plain.vector > 0.999


@pytest.mark.parametrize(
    ("seconds", "mistakes", "spans"),
    [(1, [7], [(1.6, 2.2)]), (4, [12, 17], [(1.4, 5.2)]), (0, [5], [])],
    ids=["missed on arrival", "missed twice", "imagined once"],
)
def test_one_mistake_of_the_detector_is_not_repeated(models, seconds, mistakes, spans):
    frames, real = visit(seconds), models.detector()
    someone, nobody = (real.detect([frame], 0.3)[0] for frame in (visit(1)[7], frames[0]))

    def detect(pictures, _min_score):
        errs = [any(picture is frames[n] for n in mistakes) for picture in pictures]
        shown = [not np.array_equal(picture, frames[0]) for picture in pictures]
        found = [someone if a != b else nobody for a, b in zip(errs, shown, strict=True)]
        return [Detections(each.xyxy, each.scores) for each in found]

    fallible = SimpleNamespace(detect=detect, runner=real.runner, size=real.size)
    assert [(s.start, s.end) for s in sightings(models, frames, True, fallible)] == spans
