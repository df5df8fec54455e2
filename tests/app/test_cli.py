"""The documented commands, run as scripts run them, with the real models."""

import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from PIL import Image

from tracker.detection.calibration import sample_photos


@pytest.fixture(scope="module")
def indexed(crosscam, footage, tmp_path_factory):
    run = partial(crosscam, CROSSCAM_DATA_DIR=tmp_path_factory.mktemp("store"))
    run.report = run("index", footage, "--json").lines
    return run


def places(line):
    return sorted((match["camera"], match["start"]) for match in line["matches"])


def test_index_reports_each_file(indexed):
    summary = [
        (r["camera"], r["status"], r["sightings"], r["footage_seconds"]) for r in indexed.report
    ]
    assert summary == [("door", "indexed", 2, 7), ("yard", "indexed", 2, 7)]
    assert all(r["seconds"] > 0 and r["path"].endswith(".mp4") for r in indexed.report)


def test_search_finds_each_person_on_both_cameras(indexed, photos):
    pale, dark = indexed(
        "search", photos / "pale.jpg", photos / "dark.jpg", "--each", "--json"
    ).lines
    assert pale["query"] == str(photos / "pale.jpg")
    assert places(pale) == [
        ("door", "2026-01-31T14:05:00.000+01:00"),
        ("yard", "2026-01-31T14:10:05.000+01:00"),
    ]
    assert places(dark) == [
        ("door", "2026-01-31T14:05:05.000+01:00"),
        ("yard", "2026-01-31T14:10:00.000+01:00"),
    ]
    people = [{match["person_id"] for match in line["matches"]} for line in (pale, dark)]
    assert people == [{1}, {2}]


def test_a_scene_is_searched_for_its_largest_person(indexed, photos):
    done = indexed("search", photos / "street.jpg", "--camera", "door", "--all", "--json")
    assert [(m["person_id"], m["strength"]) for m in done.lines[0]["matches"]] == [
        (1, "strong"),
        (2, "weak"),
    ]
    assert "The largest is used" in done.stderr


def test_several_photos_are_one_query(indexed, photos):
    output = indexed("search", photos / "pale.jpg", photos / "street.jpg", "--top", 1).stdout
    assert output.count("strong") == 1
    assert "Sat 31 Jan 2026" in output


def test_a_search_for_someone_absent_says_so(indexed, tmp_path):
    Image.fromarray(sample_photos()["zidane"][40:, 740:1150]).save(tmp_path / "absent.jpg")
    output = indexed("search", tmp_path / "absent.jpg").stdout
    assert "no match.\n" in output
    assert "Searched 14 s of footage from 2 cameras" in output
    assert "may not be in the footage" in indexed("search", tmp_path / "absent.jpg", "--all").stdout


def test_a_bad_photo_harms_no_other(indexed, photos, tmp_path):
    (tmp_path / "bad.jpg").write_text("words")
    done = indexed(
        "search", tmp_path / "bad.jpg", photos / "pale.jpg", "--each", "--json", status=1
    )
    assert "bad.jpg cannot be read: it is not an image" in done.stderr
    assert [len(line["matches"]) for line in done.lines] == [0, 2]


def test_an_unknown_camera_is_an_error_not_an_empty_result(indexed, photos):
    done = indexed("search", photos / "pale.jpg", "--camera", "[red]dor", status=1)
    assert "no camera named [red]dor. The cameras are: door, yard." in done.stderr


@pytest.mark.parametrize(("ids", "expected"), [("sighting", [3, 4]), ("person", [2, 1])])
def test_export_fills_in_every_source_frame(indexed, tmp_path, ids, expected):
    indexed("export-mot", "--camera", "yard", "--ids", ids, tmp_path / "rows.txt")
    rows = np.loadtxt(tmp_path / "rows.txt", delimiter=",")
    assert rows[:, 0].tolist() == [*range(1, 20), *range(51, 70)]
    assert rows[:, 1].tolist() == [expected[0]] * 19 + [expected[1]] * 19
    centres = rows[:19, 2] + rows[:19, 4] / 2
    # Detectors differ by some pixels on where the person is, but not on what lies between.
    assert centres == pytest.approx(550 - 10 * np.arange(19), abs=15)
    assert centres[1::2] == pytest.approx((centres[:-1:2] + centres[2::2]) / 2, abs=0.2)


def test_bad_and_repeated_files_harm_no_other(crosscam, footage, tmp_path):
    folder = tmp_path / "export"
    folder.mkdir()
    (folder / "a_broken.mp4").write_text("words")
    (folder / "readme.txt").write_text("words")
    for name in ("b.mp4", "c.mp4"):
        shutil.copy(next(footage.iterdir()), folder / name)
    arguments = ["index", folder, tmp_path / "gone.mp4", "--start", "2026-02-01T09:00", "--json"]
    done = crosscam(*arguments, status=1, CROSSCAM_DATA_DIR=tmp_path / "data")
    assert [line["status"] for line in done.lines] == ["refused", "indexed", "duplicate", "refused"]
    assert done.lines[0]["message"].startswith("a_broken.mp4 cannot be read: it is not a video")
    assert done.lines[1]["start"] == "2026-02-01T09:00:00.000+01:00"
    assert done.lines[3]["message"] == "gone.mp4 cannot be read: there is no such file."
    assert "Skipped readme.txt" in done.stderr


def test_one_start_is_not_given_to_two_files_of_a_camera(crosscam, footage):
    done = crosscam("index", footage, "--camera", "door", "--start", "2026-02-01T09:00", status=1)
    assert "one at a time" in done.stderr


def test_embed_saves_names_and_unit_vectors(crosscam, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "crops" / "inner")
    (tmp_path / "crops" / "Thumbs.db").write_text("words")
    crosscam("embed", tmp_path / "crops", tmp_path / "vectors.npz")
    saved = np.load(tmp_path / "vectors.npz")
    assert saved["names"].tolist() == ["inner/dark.jpg", "inner/pale.jpg", "inner/street.jpg"]
    assert np.linalg.norm(saved["vectors"], axis=1) == pytest.approx(1, abs=1e-3)


def test_doctor_reports_on_everything(indexed):
    report = indexed("doctor").stdout
    subjects = [line.split()[0] for line in report.splitlines()]
    assert subjects == ["settings", "device", "detector", "encoder", "database", "media", "disk"]
    assert "2 cameras, 14 s of footage, 4 sightings" in report


def test_serve_refuses_other_addresses(crosscam):
    assert "loopback only" in crosscam("serve", "--host", "crosscam.invalid", status=1).stderr


def test_help_loads_no_heavy_library():
    code = "import sys, app.cli.main; print({'numpy', 'sqlalchemy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_spool_is_counted_on_a_machine_without_the_sites_settings(crosscam, tmp_path):
    (folder := tmp_path / "spool/live/recording").mkdir(parents=True)
    (folder / "00000000.ts").touch()
    done = crosscam("media", "send", status=1, CROSSCAM_DATA_DIR=tmp_path)
    assert done.stdout == "1 file left to send.\n"
    assert "database_url and media_url" in done.stderr
