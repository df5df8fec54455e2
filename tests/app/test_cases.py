import csv
import hashlib
import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from app.errors import UserError
from app.services import cameras, cases, clocks, decisions, floor_plan, importing
from app.services.exporting import export_case
from app.services.indexing import see_through
from app.services.site import Site
from tests import media
from tracker.video import VideoFile

HOSTILE = '=cmd()<script>"../x'


@pytest.fixture(scope="module")
def site(models, footage, tmp_path_factory):
    """The pale coat is sightings 1 and 4, and only the first is confirmed."""
    folder = tmp_path_factory.mktemp("case")
    site = Site(models.settings.model_copy(update={"data_dir": folder / "data"}))
    site._detector, site._encoder = models.detector(), models.encoder()
    plan = importing.plan_path(shutil.copytree(footage, folder / "in"), site.settings.time_zone)
    for job in importing.enqueue(site, plan.files, "test"):
        see_through(site, job, lambda _: None)
    cameras.rename(site, 1, HOSTILE, "test")
    floor_plan.save_plan(site, media.empty_scene(), "test")
    floor_plan.place_camera(site, 1, 0.2, 0.2, "test")
    floor_plan.place_camera(site, 2, 0.8, 0.8, "test")
    clocks.set_offset(site, "yard", -60, "lee")
    decisions.confirm(site, 1, "kim")
    cases.save(site, HOSTILE, [4, 1], HOSTILE, "kim")
    cases.write_note(site, 1, None, HOSTILE, "kim")
    return site


@pytest.fixture(scope="module")
def exported(site):
    return site.store.media.path(export_case(site, 1, blur=False, actor="kim").media_key)


def test_the_manifest_names_sources_models_corrections_and_who_confirmed(site, exported, footage):
    facts = json.loads(zipfile.ZipFile(exported).read("manifest.json"))
    hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(footage.iterdir())]
    assert [source["sha256"] for source in facts["sources"]] == hashes
    assert facts["encoders"] == [{"name": "cclm-compact", "sha256": site.encoder_file.sha256}]
    assert facts["sources"][0]["detector"] == site.detector().version
    assert [made["by"] for made in facts["cameras"][1]["corrections"]] == ["lee"]
    assert [(s["start"], s["confirmed_by"]) for s in facts["sightings"]] == [
        ("2026-01-31T14:05:00.000+01:00", "kim"),
        ("2026-01-31T14:09:05.000+01:00", None),
    ]


def test_names_and_notes_stay_text(exported):
    archive = zipfile.ZipFile(exported)
    report = archive.read("report.html").decode()
    assert "<script" not in report
    assert "suggestions by appearance" in report
    assert (report.count("Confirmed by kim"), report.count("Not confirmed")) == (1, 1)
    first, _ = csv.DictReader(io.StringIO(archive.read("sightings.csv").decode("utf-8-sig")))
    assert first["camera"] == first["note"] == f"'{HOSTILE}"
    clips = [f"clips/{id_}-{kind}.mp4" for id_ in (1, 4) for kind in ("marked", "original")]
    assert archive.namelist() == [
        *clips,
        "manifest.json",
        "report.html",
        "sightings.csv",
        "SHA256SUMS",
    ]


def test_a_blurred_export_holds_no_original(site, crosscam, tmp_path):
    store = {"CROSSCAM_DATA_DIR": site.settings.data_dir}
    done = crosscam("export-case", HOSTILE, tmp_path / "out.zip", "--blur", **store)
    archive = zipfile.ZipFile(tmp_path / "out.zip")
    clips = [name for name in archive.namelist() if name.startswith("clips")]
    assert clips == ["clips/1-blurred.mp4", "clips/4-blurred.mp4"]
    blurred = VideoFile(Path(archive.extract(clips[0], tmp_path)))
    assert blurred.expected_seconds == pytest.approx(2.9, abs=0.3)
    elsewhere = {"CROSSCAM_DATA_DIR": tmp_path / "none"}
    crosscam("verify", tmp_path / "out.zip", "--sha256", done.stdout[:64].upper(), **elsewhere)
    assert not (tmp_path / "none").exists()


def rewritten(source, target, changes):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name, content in ({n: old.read(n) for n in old.namelist()} | changes).items():
            if content is not None:
                new.writestr(name, content)
    return target


def test_verify_finds_each_change(site, exported, crosscam, tmp_path):
    def verify(path, status=1):
        return crosscam("verify", path, status=status, CROSSCAM_DATA_DIR=site.settings.data_dir)

    assert "is verified" in verify(exported, 0).stdout
    changes = {"report.html": b"other", "sightings.csv": None, "extra": b""}
    said = verify(rewritten(exported, tmp_path / "a.zip", changes)).stderr
    for fault in (
        "report.html has been changed",
        "sightings.csv is missing",
        "extra has been added",
    ):
        assert fault in said

    archive = zipfile.ZipFile(exported)
    old, new = (hashlib.sha256(c).hexdigest().encode() for c in (archive.read("report.html"), b"x"))
    forged = {"report.html": b"x", "SHA256SUMS": archive.read("SHA256SUMS").replace(old, new)}
    said = verify(rewritten(exported, tmp_path / "b.zip", forged)).stderr
    assert "made no such export" in said
    assert "changed" not in said

    (tmp_path / "c.zip").write_bytes(exported.read_bytes()[:5000])
    assert "damaged" in verify(tmp_path / "c.zip").stderr


def test_a_source_whose_bytes_changed_is_not_exported(site, exported):
    source = site.store.media.path(cameras.recording_numbered(site, 2).media_key)
    content, stat, before = source.read_bytes(), source.stat(), set(exported.parent.iterdir())
    try:
        source.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        os.utime(source, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        with pytest.raises(UserError, match="no longer has the bytes"):
            export_case(site, 1, blur=False, actor="test")
    finally:
        source.write_bytes(content)
        os.utime(source, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert set(exported.parent.iterdir()) == before


def test_saving_again_loses_no_note(site):
    for note in ("took the bag", "", "the bag", "the bag"):
        case_id = cases.save(site, " Another ", [2], note, "test")
    assert cases.open_case(site, case_id).entries[0].note == "took the bag\nthe bag"
