import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import media
from tracker import pipeline
from tracker.association import DeepSortAssociator
from tracker.boxes import iou
from tracker.crop_choice import CROPS_KEPT, CropChoice, sharpness, view_quality
from tracker.detecting import Picture
from tracker.detection.detector import Detections
from tracker.pipeline import SightingBuilder
from tracker.prefetch import prefetch


def people_at(*lefts, score=0.9):
    xyxy = np.array([[left, 50, left + 100, 310] for left in lefts], np.float32).reshape(-1, 4)
    return Detections(xyxy, np.full(len(lefts), score, np.float32))


def associator():
    return DeepSortAssociator(min_similarity=0.5, start_score=0.45, memory_seconds=2)


def looks(indices):
    """The first detection always looks one way, and the second another."""
    return np.eye(8, dtype=np.float32)[indices]


def test_people_who_cross_keep_their_tracks():
    tracker = associator()
    for step in range(30):
        live = tracker.update(step / 5, people_at(20 * step, 580 - 20 * step), looks)
        assert live == {1: 0, 2: 1}


@pytest.mark.parametrize(("rate", "metres_per_second"), [(5, 1.4), (5, 5), (2, 3), (1, 1.4)])
def test_runners_and_sparse_footage_keep_one_track(rate, metres_per_second):
    tracker, pixels_per_metre = associator(), 260 / 1.7
    for step in range(4 * rate):
        left = metres_per_second * pixels_per_metre * step / rate
        assert tracker.update(step / rate, people_at(left), looks) == {1: 0}


@pytest.mark.parametrize(("interval", "frames", "sightings"), [(0.2, 2, 0), (0.2, 3, 1), (5, 1, 1)])
def test_a_glimpse_is_noise_unless_frames_are_rare(models, interval, frames, sightings):
    builder, frame = SightingBuilder(models.encoder(), associator()), next(media.walk("pale", 1))
    for number in range(1, frames + 1):
        builder.update(Picture(number, number * interval, frame), people_at(60))
    assert len(builder.finish()) == sightings


def test_a_lone_person_is_embedded_about_once_a_second():
    tracker, asked = associator(), []
    for step in range(50):
        tracker.update(step / 5, people_at(5 * step), lambda i: asked.extend(i) or looks(i))
    assert 9 <= len(asked) <= 11


@pytest.mark.parametrize("rate", [2, 5, 30])
@pytest.mark.parametrize(("hidden_seconds", "track"), [(1, 1), (2.5, 2)])
def test_memory_is_counted_in_seconds(rate, hidden_seconds, track):
    tracker, back = associator(), round((2 + hidden_seconds) * rate)
    for step in range(back):
        tracker.update(step / rate, people_at(100) if step < 2 * rate else people_at(), looks)
    assert tracker.update(back / rate, people_at(100), looks) == {track: 0}


def test_a_doubtful_detection_continues_a_track_but_starts_none():
    tracker = associator()
    tracker.update(0, people_at(100), looks)
    assert tracker.update(0.2, people_at(105, 400, score=0.3), looks) == {1: 0}


def test_someone_who_stays_is_handed_over_in_pieces(models, monkeypatch):
    monkeypatch.setattr(pipeline, "LONGEST_SIGHTING_SECONDS", 2)
    builder, frame = SightingBuilder(models.encoder(), associator()), next(media.walk("pale", 1))
    sightings = [
        s for n in range(25) for s in builder.update(Picture(n + 1, n / 5, frame), people_at(60))
    ]
    spans = [(s.start, s.end) for s in [*sightings, *builder.finish()]]
    assert spans == [(0, 1.8), (2, 3.8), (4, 4.8)]


def test_whole_lone_views_rate_best():
    detections = people_at(20, 200, 230, 540)
    detections.xyxy[2, 3] += 20
    alone, behind, in_front, at_edge = view_quality(detections, 360, 640)
    assert alone > in_front > behind
    assert alone > at_edge


def test_blur_lowers_sharpness():
    crop = media.person("pale")
    assert sharpness(crop) > sharpness(media.resize(crop[::32, ::32], *crop.shape[:2]))


def test_a_different_view_outlasts_better_repeats():
    choice, (front, back) = CropChoice(), looks([0, 1])
    choice.offer(0, 0.7, media.person("pale"), back)
    for second in range(1, 20):
        choice.offer(second, 0.9, media.person("pale"), front)
    assert len(choice.crops) == CROPS_KEPT
    assert [crop.seconds for crop in choice.crops][-1] == 0


@given(st.lists(st.tuples(*[st.integers(0, 500)] * 2, *[st.integers(1, 500)] * 2), min_size=1))
def test_overlap_is_symmetric_and_whole_with_itself(ltwh):
    xyxy = np.array([[x, y, x + w, y + h] for x, y, w, h in ltwh], np.float32)
    overlaps = iou(xyxy, xyxy)
    assert np.array_equal(overlaps, overlaps.T)
    assert (np.diag(overlaps) == 1).all()
    assert ((overlaps >= 0) & (overlaps <= 1)).all()


def test_prefetching_reads_only_a_little_ahead_and_passes_errors_on():
    read = []

    def numbers():
        for number in range(1, 20):
            read.append(number)
            yield number
        raise OSError("disk")

    items = prefetch(numbers(), 3)
    assert [next(items), next(items)] == [1, 2]
    assert len(read) <= 5
    with pytest.raises(OSError, match="disk"):
        list(items)
