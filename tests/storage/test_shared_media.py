import hashlib
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from app.errors import UserError
from app.services import doctor, server_files
from app.services.site import Site
from app.settings import load_settings
from storage import shared_media
from storage.errors import MediaUnavailable, StoreError
from storage.shared_media import SharedMedia
from tests.media import write_video
from tests.stores import add_live_recording
from tracker.video import VideoFile


@pytest.fixture
def media(machine, media_url):
    return machine("a", media_url).store.media


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    noise = np.random.default_rng(0)
    frames = (noise.integers(0, 255, (96, 128, 3), np.uint8) for _ in range(600))
    return write_video(tmp_path_factory.mktemp("long") / "long.mp4", frames, codec="mpeg4")


def test_what_one_machine_writes_another_reads_lists_and_deletes(media, machine, media_url):
    other = machine("b", media_url).store.media
    assert other.keys_below("crops/1") == set()
    for key in ("crops/1/a.jpg", "crops/1/b.jpg", "crops/10/a.jpg", "uploads/bare"):
        media.put(key, b"old")
        media.put(key, key.encode())
    assert other.read("crops/1/a.jpg") == b"crops/1/a.jpg"
    assert other.keys_below("crops/1") == {"crops/1/a.jpg", "crops/1/b.jpg"}
    assert (other.stamp("uploads/bare"), other.stamp("crops/1")) == ("12 0", None)
    for key in ("crops/1", "crops/1", "uploads/bare", "never/there.jpg"):
        other.delete(key)
    assert media.keys_below("crops/1") == media.keys_below("uploads") == set()
    assert media.stamp("crops/10/a.jpg")
    with pytest.raises(FileNotFoundError):
        media.read("crops/1/a.jpg")


def test_a_write_that_fails_leaves_nothing(media):
    with pytest.raises(KeyboardInterrupt), media.writing("exports/a.zip") as path:  # noqa: PT012
        path.write_bytes(b"half")
        raise KeyboardInterrupt
    (upload := media.root / "upload").write_bytes(b"video")
    with pytest.raises(UserError), media.taking_in(upload, "uploads/a.mp4"):
        raise UserError
    assert media.keys_below("exports") == media.keys_below("uploads") == set()
    assert upload.read_bytes() == b"video"


def test_a_large_file_goes_in_parts_and_is_never_held_whole(machine, s3_url, monkeypatch):
    monkeypatch.setattr(shared_media, "PART_BYTES", 5 * 2**20)
    media, content = machine("a", s3_url).store.media, np.random.default_rng(0).bytes(32 * 2**20)
    (file := media.root / "upload").write_bytes(content)
    tracemalloc.start()
    try:
        with media.taking_in(file, "uploads/large.mp4"):
            assert media.sha256("uploads/large.mp4") == hashlib.sha256(content).hexdigest()
        assert tracemalloc.get_traced_memory()[1] < len(content) * 0.7
    finally:
        tracemalloc.stop()
    assert not file.exists()


def test_writing_to_a_server_that_hangs_is_given_up(machine, s3_server, s3_url, monkeypatch):
    media = machine("a", s3_url).store.media
    media.put("crops/a.jpg", b"a")
    monkeypatch.setattr(shared_media, "ANSWER_SECONDS", 0.1)
    with s3_server.frozen(), pytest.raises(MediaUnavailable, match="does not answer"):
        media.put("crops/b.jpg", b"b")


def test_seeking_fetches_a_small_part_of_a_video(media, long_video, monkeypatch):
    monkeypatch.setattr(shared_media, "READ_BYTES", 2**14)
    media.put("uploads/a.mp4", long_video.read_bytes())
    fetched, read = [], SharedMedia.read

    def counting(self, key, start, end):
        fetched.append(end - start)
        return read(self, key, start, end)

    monkeypatch.setattr(SharedMedia, "read", counting)
    ours, theirs = (
        next(VideoFile(source).frames_from(50, None))
        for source in (media.source("uploads/a.mp4"), long_video)
    )
    assert ours.seconds == 50
    assert np.array_equal(ours.pixels(), theirs.pixels())
    assert sum(fetched) < long_video.stat().st_size / 3


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.mkv", "a.avi", "a.m4v"])
def test_an_outage_midway_is_not_taken_for_the_end_of_a_video(machine, tmp_path, monkeypatch, name):
    monkeypatch.setattr(shared_media, "READ_BYTES", 2**12)
    frames = np.random.default_rng(0).integers(0, 255, (1, 96, 128, 3), np.uint8).repeat(600, 0)
    (share := tmp_path / "share").mkdir()
    media = machine("a", str(share)).store.media
    write_video(share / name, frames, codec="mpeg4", container="m4v" if "m4v" in name else None)
    video = VideoFile(media.source(name))
    next(frames := video.frames())
    share.rename(tmp_path / "unmounted")
    with pytest.raises(MediaUnavailable):
        list(frames)
    assert video.damaged_at is None


def test_a_wrong_or_unmounted_place_is_not_taken_for_missing_files(
    media, machine, media_url, tmp_path
):
    media.put("crops/a.jpg", b"a")
    (empty := tmp_path / "mount point").mkdir()
    for url in (str(empty), f"{media_url}2", media_url.replace("//media", "//other") + "/a"):
        wrong = machine("b", url).store.media
        for use in (wrong.read, wrong.stamp, wrong.delete, wrong.keys_below):
            with pytest.raises(MediaUnavailable, match="is not this site's media"):
                use("crops/a.jpg")
        with pytest.raises(MediaUnavailable):
            wrong.put("crops/b.jpg", b"b")
    assert not list(empty.iterdir())
    with pytest.raises(StoreError, match=f"media is at {media_url}. Set media_url"):
        _ = machine("c", None).store


def test_a_site_adopts_only_a_place_that_exists_and_has_its_files(machine, tmp_path):
    add_live_recording(local := machine("a", None), "door", [("ann", 0)], seconds=10)
    share = tmp_path / "share"
    with pytest.raises(StoreError, match=r"folder of .* does not exist"):
        _ = machine("a", str(share)).store
    share.mkdir()
    with pytest.raises(StoreError, match="crosscam media move"):
        _ = machine("a", str(share)).store
    assert not list(share.iterdir())
    shutil.copytree(local.store.media.root, share, dirs_exist_ok=True)
    assert (site := machine("b", str(share))).store.media.keys_below("live")
    assert server_files.is_allowed(site, tmp_path / "elsewhere.mp4")
    assert not server_files.is_allowed(site, share / "uploads/a.mp4")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"S3__SECRET_KEY": "wrong-secret"}, "Access to the media at s3://media/.* is denied"),
        ({"S3__SECRET_KEY": ""}, "needs access_key and secret_key"),
        ({"S3__ENDPOINT": ""}, "needs an endpoint"),
        ({"S3__ENDPOINT": "http://kim:wrong-secret@127.0.0.1"}, "holds no password"),
        ({"MEDIA_URL": "s3://kim:wrong-secret@media/a"}, "looks like s3://bucket/prefix"),
    ],
)
def test_mistakes_are_named_without_their_secrets(
    machine, s3_server, s3_url, monkeypatch, changes, message
):
    assert doctor._media(machine("a", s3_url))[0] == "ok"
    for name, value in changes.items():
        monkeypatch.setenv(f"CROSSCAM_{name}", value)
    with pytest.raises((StoreError, UserError), match=message) as raised:
        doctor._media(machine("a", changes.get("MEDIA_URL", s3_url)))
    for secret in ("wrong-secret", s3_server.secret_key, s3_server.access_key):
        assert secret not in str(raised.value)


def test_a_missing_extra_is_named(machine, s3_url, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(StoreError, match=r"crosscam\[s3\]"):
        _ = machine("a", s3_url).store


def test_a_folder_in_the_settings_is_relative_to_their_file(tmp_path, monkeypatch):
    (config := tmp_path / "config.toml").write_text('media_url = "share"')
    monkeypatch.setenv("CROSSCAM_CONFIG", str(config))
    assert Path(load_settings().media_url) == tmp_path / "share"


def test_one_box_loads_none_of_this(site):
    program = (
        "import sys; from app.cli.terminal import open_site; open_site().store.media.put('a', b'');"
        "print({'fsspec', 's3fs', 'botocore', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_another_database_does_not_take_over_a_sites_media(media, machine, media_url, tmp_path):
    other = {"data_dir": tmp_path / "other", "database_url": f"sqlite:///{tmp_path}/other.db"}
    with pytest.raises(StoreError, match="a site with another database"):
        Site(machine("a", media_url).settings.model_copy(update=other)).store  # noqa: B018
    media.put("still.txt", b"ours")
    assert media.read("still.txt") == b"ours"
