import pytest

from benchmarks import indexing, scene
from reid.crops import resize
from reid.photos import read_photo
from tests import media
from tracker.pipeline import track
from tracker.tuning import Tuning
from tracker.video import VideoFile


def test_a_crop_from_one_view_finds_its_person_in_the_other(shared, tmp_path):
    figures = scene.measure(shared / "footage" / "pets09", tmp_path)
    assert figures["rank1"] >= 90
    assert figures["linked_idf1"] >= 75
    assert figures["if_absent"]["strong"] <= 10


# Int8 arithmetic differs between processors, and one swapped track moves these by points.
@pytest.mark.parametrize(
    ("name", "hota", "idf1"), [("adl-rundle-6/street.mp4", 46, 62), ("pets09/view1.mp4", 62, 81)]
)
def test_people_are_tracked_as_well_as_documented(shared, tmp_path, name, hota, idf1):
    indexing.ours(shared / "footage" / name, tmp_path / "tracks.txt")
    figures = indexing.accuracy(shared / "footage" / name, tmp_path / "tracks.txt")
    assert figures["hota"] >= hota
    assert figures["idf1"] >= idf1


@pytest.mark.parametrize("height", [150, 400])
def test_someone_in_an_empty_1080p_scene_for_one_second_is_found(shared, models, tmp_path, height):
    empty = resize(read_photo(shared / "footage/empty/scene.jpg"), 1080, 1920)
    visited = empty.copy()
    visited[600 : 600 + height, 900 : 900 + height // 3] = resize(
        media.person("dark"), height, height // 3
    )
    video = media.write_video(tmp_path / "visit.mp4", [empty] * 13 + [visited] * 10 + [empty] * 7)
    steps = track(
        VideoFile(video).frames(), models.detector(), models.encoder(), Tuning(5, 0.45, 2, True)
    )
    spans = [(sighting.start, sighting.end) for step in steps for sighting in step.ended]
    assert spans == [pytest.approx((1.4, 2.2))]
