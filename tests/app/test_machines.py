"""Machines with data folders of their own, which share only the database and the media."""

import hashlib
import math
import os
import subprocess
import time
import zipfile
from contextlib import contextmanager
from datetime import timedelta
from io import BytesIO

import av
import pytest
from sqlalchemy import func, select
from starlette.testclient import TestClient

from app.errors import UserError
from app.services import (
    attention,
    backups,
    cases,
    deleting,
    erasing,
    evidence,
    exporting,
    feed_states,
    feeds,
    floor_plan,
    importing,
    previews,
    reembedding,
    retention,
    shipping,
    uploads,
    watches,
)
from app.services.indexing import MAX_ATTEMPTS, see_through
from app.services.live_recordings import finish_abandoned
from app.services.moving import move_media
from benchmarks.common import command
from storage import encoders, shared_media
from storage.errors import MediaUnavailable, StoreError
from storage.schema import Alert, Crop, Discard, Job, Recording, Segment, Sighting
from tests import media
from tests.api import guarded_app
from tests.cameras import wait_for
from tests.stores import NOON, add_live_recording, person_ids
from tracker.clips import stream_clip

on_postgres = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


def stored(site, column, *where):
    with site.store.database.read() as session:
        return session.scalars(select(column).where(*where)).all()


def frames_in(content):
    with av.open(BytesIO(content)) as video:
        return len(list(video.decode()))


def upload(site, video):
    with uploads.receiving(site, batch := uploads.new_batch(), video.name, 1) as file:
        file.write(video.read_bytes())
    staged = uploads.staged(site, batch)
    [job] = importing.enqueue(
        site, importing.plan_uploads(staged, site.settings.time_zone).files, "kim"
    )
    uploads.forget(staged)
    return job


def own_files(site):
    return [path for path in site.store.media.root.rglob("*.*") if path.suffix != ".lock"]


@pytest.fixture
def pair(machine, models, s3_url):
    sites = machine("a", s3_url), machine("b", s3_url)
    for site in sites:
        site._detector, site._encoder = models.detector(), models.encoder()
    return sites


@on_postgres
def test_an_upload_is_indexed_played_exported_and_erased_elsewhere(
    pair, machine, footage, s3_server, s3_url, monkeypatch
):
    a, b = pair
    job = upload(a, min(footage.iterdir()))
    with monkeypatch.context() as patch:
        patch.setattr(shared_media, "ANSWER_SECONDS", 0.2)
        hasty = machine("c", s3_url)
        hasty.claim_encoder()
    with s3_server.frozen():
        for _ in range(MAX_ATTEMPTS + 1):
            with pytest.raises(MediaUnavailable, match="cannot be reached"):
                see_through(hasty, job, lambda _: None)
    assert (stored(a, Job.status), stored(a, Job.attempts)) == (["queued"], [0])
    assert see_through(b, job, lambda _: None).sighting_count == 2
    assert see_through(a, upload(b, min(footage.iterdir())), lambda _: None).status == "duplicate"
    assert len(a.store.media.keys_below("uploads")) == 1

    floor_plan.save_plan(b, media.empty_scene(), "kim")
    assert "<img" in floor_plan.plan_html(a)
    watch, _ = watches.from_person(b, 2, watches.Terms("Dark coat"), "kim")
    export = exporting.export_case(b, cases.save(b, "Theft", [1], "", "kim"), blur=False, actor="k")
    client = TestClient(guarded_app(a), "http://127.0.0.1", client=("127.0.0.1", 1))
    assert client.get("/sightings/1/crop.jpg").content.startswith(b"\xff\xd8")
    assert frames_in(client.get("/sightings/2/clip.mp4").content) >= 20
    assert watches.picture(a, watch).startswith(b"\xff\xd8")
    content = client.get(f"/exports/{export.id}.zip").content
    assert hashlib.sha256(content).hexdigest() == export.sha256
    assert frames_in(zipfile.ZipFile(BytesIO(content)).read("clips/1-original.mp4")) >= 20

    theirs = set(stored(a, Crop.media_key, Crop.sighting_id == 2))
    planned = erasing.plan(a, person_ids(a)[2])
    with monkeypatch.context() as patch:
        patch.setattr(shared_media, "REST_SECONDS", math.inf)
        a.store.media.shared._away("It has just failed to answer.")
        erasing.erase(a, planned, "kim")
    assert "Still to delete" in deleting.waiting_files(a)[0]
    deleting.empty_discards(b)
    assert deleting.waiting_files(a) == []
    left = s3_server.keys(s3_url)
    assert not [key for key in left if key in theirs or key.startswith("watches/")]
    assert set(stored(a, Crop.media_key)) < left
    assert own_files(a) == own_files(b) == []


def test_an_outage_strands_no_sighting_and_ends_no_watch(machine, models, tmp_path, monkeypatch):
    monkeypatch.setattr(shared_media, "REST_SECONDS", 0)
    (share := tmp_path / "share").mkdir()
    site = machine("a", str(share))
    site._encoder = models.encoder()
    add_live_recording(site, "door", [("ann", 0), ("bo", 20)], seconds=30)
    shipping._send_crops(site, site.store.media.shared, stored(site, Recording.media_key)[0])
    watches.from_person(site, 1, watches.Terms("Ann"), "kim")
    with site.store.database.write() as session:
        earlier = encoders.adopt(session, "earlier", "0" * 64).id
        for row in (*session.scalars(select(Sighting)), *watches._active(session)):
            row.encoder_id = earlier
    site._has_claimed = False
    share.rename(tmp_path / "unmounted")
    with pytest.raises(MediaUnavailable):
        list(reembedding.reembed(site))
    assert watches.active(site) == []
    assert "is not this site's media" in wait_for(lambda: attention.warnings(site))[0]
    (tmp_path / "unmounted").rename(share)
    assert sum(reembedding.reembed(site)) == 2
    assert earlier not in stored(site, Sighting.encoder_id)
    assert [watch.name for watch in wait_for(lambda: watches.active(site), 1)] == ["Ann"]


def test_media_moves_out_and_back_and_backups_cross_over(machine, media_url, tmp_path, monkeypatch):
    add_live_recording(local := machine("a", None), "door", [("ann", 2)], seconds=40)
    floor_plan.save_plan(local, media.empty_scene(), "kim")
    assert move_media(local, media_url, "kim").files == 5
    with pytest.raises(StoreError, match="Set media_url"):
        _ = machine("a", None).store
    with pytest.raises(UserError, match="already"):
        move_media(moved := machine("b", media_url), f"{media_url}/", "kim")
    crop, keys = evidence.best_crop(moved, 1), stored(moved, Segment.media_key)
    assert all(map(moved.store.media.stamp, keys))
    assert backups.back_up(moved, tmp_path / "backup", "kim").files == 5

    monkeypatch.setattr(retention, "free_bytes", lambda _: 0)
    retention.retain(moved, NOON.timestamp() + 2 * retention.HOUR)
    assert len(stored(moved, Segment.media_key)) == 4, "deleting would not free this machine's disk"
    retention.retain(moved, NOON.timestamp() + 31 * retention.DAY)
    assert not any(map(moved.store.media.stamp, keys))

    assert not backups.restore(moved, tmp_path / "backup", "kim", replace=True).missing
    assert evidence.best_crop(again := machine("c", media_url), 1) == crop
    assert move_media(again, str(tmp_path / "c/media"), "kim").files == 5
    assert evidence.best_crop(home := machine("c", None), 1) == crop
    assert floor_plan.plan_html(home)


@contextmanager
def worker_on(site, log):
    own = {"DATA_DIR": str(site.settings.data_dir), "MEDIA_URL": site.settings.media_url}
    environment = os.environ | {f"CROSSCAM_{name}": value for name, value in own.items()}
    with log.open("w") as file:
        process = subprocess.Popen(command("worker"), env=environment, stderr=file)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@on_postgres
def test_a_camera_is_seen_from_elsewhere_and_outlasts_an_outage_and_a_kill(
    pair, s3_server, s3_url, tmp_path, monkeypatch
):
    a, b = pair
    video = media.write_video(tmp_path / "walk.mp4", [*media.walk("dark", 2), *media.pause(3)])
    watches.from_photos(b, [media.person("dark")], watches.Terms("Dark coat"), "kim")
    feeds.add(b, "door", video, "kim")

    def previewed_at():
        previews.ask_for(b)
        return preview.taken_at if (preview := previews.read(b, 1)) else 0

    with worker_on(a, tmp_path / "log"):
        [first, *_] = wait_for(lambda: stored(b, Alert.sighting_id), 120)
        assert wait_for(lambda: b.store.media.stamp(stored(b, Segment.media_key)[0]), 5)
        assert evidence.best_crop(b, first).startswith(b"\xff\xd8")
        assert frames_in(b"".join(stream_clip(evidence.sighting_clip(b, first)))) >= 3
        assert stored(b, Segment.sha256)[0] is None, "the clip came from the open segment"
        began = wait_for(previewed_at)
        wait_for(lambda: previewed_at() > began, 5)
        with s3_server.frozen():
            alerts = len(stored(b, Alert.id))
            wait_for(lambda: len(stored(b, Segment.media_key)) > 1)
            wait_for(lambda: len(stored(b, Alert.id)) > alerts)
            [recording] = stored(b, Recording)
    killed_at = time.time()
    assert s3_server.secret_key not in (tmp_path / "log").read_text()

    monkeypatch.setattr(feed_states, "LEASE", timedelta(0))
    assert finish_abandoned(b, ()) == 1
    assert None not in stored(b, Segment.sha256)
    monkeypatch.setattr(shipping, "QUIET_SECONDS", 0)
    shipping.send_leftovers(a)
    deleting.empty_discards(a)
    assert own_files(a) == []
    segments = stored(b, Segment)
    assert all(b.store.media.sha256(each.media_key) == each.sha256 for each in segments)
    frames = sum(frames_in(b.store.media.read(each.media_key)) for each in segments)
    assert frames / media.RATE == pytest.approx(killed_at - recording.started_at.timestamp(), abs=2)
    rows = {*stored(b, Crop.media_key), *stored(b, Segment.media_key)}
    assert {key for key in s3_server.keys(s3_url) if key.startswith("live/")} == rows
    assert stored(b, func.count(Discard.id)) == [0]
