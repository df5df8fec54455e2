"""Real Ray clusters on loopback, used through the real commands."""

import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from sqlalchemy import select

from app.services import feed_states, feeds, importing, previews
from app.services.indexing import see_through
from app.services.site import Site
from app.settings import load_settings
from app.worker.cluster.node import Unfit, open_site
from app.worker.cluster.orders import order_for
from benchmarks.common import command, free_port
from benchmarks.crashes import compare, stored
from storage import jobs
from storage.schema import IS_LIVE, Alert, Feed, Job, Link, Recording, Sighting
from tests import cluster, media
from tests.app.test_silence import ADDRESS, DNS_PORT, is_loopback
from tests.cameras import Publisher, wait_for
from tracker.sightings import BOX

PASSES = 16
CAMERA_PASSWORD = "only-for-the-camera"


def rows(site, query):
    with site.store.database.read() as session:
        return session.scalars(query).all()


def queue(site, video):
    planned = importing.plan_path(video, site.settings.time_zone).files
    return importing.enqueue(site, planned, "test")[0]


def sightings(site, kind):
    own = select(Sighting).join(Recording).where(kind)
    return rows(site, own.order_by(Sighting.starts_at, Sighting.id))


def has_picture(site, since):
    previews.ask_for(site)
    [feed] = feed_states.states(site)
    preview = previews.read(site, feed.camera_id)
    return feed.state == "live" and preview and preview.taken_at > since


@contextmanager
def running_worker(log, variables):
    with log.open("w") as file:
        worker = subprocess.Popen(command("worker"), env=os.environ | variables, stderr=file)
    try:
        yield worker
    finally:
        worker.terminate()
        worker.wait()


def test_a_killed_node_s_file_and_camera_move_and_nothing_is_lost_or_doubled(
    shared, models, postgres_url, rtsp_server, crosscam, photos, tmp_path, monkeypatch
):
    passes = [[*media.walk(name, 2), *media.pause(6)] for name in media.PEOPLE]
    video = media.write_video(tmp_path / "door.mp4", [*passes[0], *passes[1]] * (PASSES // 2))
    monkeypatch.setenv("CROSSCAM_DATA_DIR", str(tmp_path / "unbroken"))
    unbroken = Site(load_settings())
    unbroken._detector, unbroken._encoder = models.detector(), models.encoder()
    see_through(unbroken, queue(unbroken, video), lambda _: None)

    (tmp_path / "media").mkdir()
    monkeypatch.setenv("CROSSCAM_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("CROSSCAM_DATABASE_URL", postgres_url)
    monkeypatch.setenv("CROSSCAM_MEDIA_URL", str(tmp_path / "media"))
    site, server = Site(load_settings()), rtsp_server(password=CAMERA_PASSWORD).start()
    clip = media.write_video(tmp_path / "walk.mp4", [*media.walk("dark", 2), *media.pause(3)])
    Publisher(server, "a", clip)
    feeds.add(site, "yard", feeds.read_address(server.url("a", CAMERA_PASSWORD)), "test")
    log = tmp_path / "log"
    with cluster.running() as ray, running_worker(log, ray.variables) as worker:
        crosscam("watch", "add", photos / "dark.jpg", "--name", "Dark coat")
        wait_for(lambda: "cannot be reached" in log.read_text())
        ray.start_head()
        doomed = ray.start_node(CROSSCAM_DATA_DIR=str(tmp_path / "first"))
        wait_for(lambda: rows(site, select(Alert)) and has_picture(site, 0), 120)
        queue(site, video)
        wait_for(lambda: doomed.running("index_file"))
        spare = ray.start_node(CROSSCAM_DATA_DIR=str(tmp_path / "second"))
        wait_for(lambda: len(sightings(site, ~IS_LIVE)) >= 6, 120)
        [camera], [file] = doomed.running("CameraActor"), doomed.running("index_file")
        assert camera.nice() < file.nice()
        doomed.kill()
        killed_at, committed = time.time(), set(rows(site, select(Sighting.id)))
        assert rows(site, select(Job.status)) == ["running"]

        wait_for(lambda: rows(site, select(Job.status)) == ["indexed"], 120)
        later = select(Alert).join(Sighting).where(Sighting.starts_at > killed_at)
        wait_for(lambda: rows(site, later) and has_picture(site, killed_at))
        assert spare.running("CameraActor")
        wait_for(lambda: len(rows(site, select(Recording).filter_by(is_complete=False))) == 1)
        assert committed <= set(rows(site, select(Sighting.id)))
        boxes = rows(site, select(Sighting.boxes).join(Recording).where(~IS_LIVE))
        found = [np.frombuffer(packed, BOX) for packed in boxes]
        tally = compare(stored(tmp_path / "unbroken"), found)
        assert dict(tally) == {"expected": PASSES, "found": PASSES, "lost": 0, "doubled": 0}
        assert all(a.ends_at < b.starts_at for a, b in pairwise(sightings(site, IS_LIVE)))

        ray.close()
        ray.start_head(cores=1)
        restarted_at = time.time()
        wait_for(lambda: has_picture(site, restarted_at), 120)
        worker.terminate()
        assert worker.wait() == 0
        assert rows(site, select(Feed.claim)) == [None]
        written = ray.logs() + log.read_text()
    assert "yard is live" in written
    database_password = site.store.database.engine.url.password
    assert [s for s in (CAMERA_PASSWORD, database_password, "postgresql://") if s in written] == []


def test_index_leaves_out_another_version_and_calls_nothing_outside(
    shared, models, site, crosscam, footage, tmp_path
):
    if not shutil.which("strace") and not os.environ.get("CI"):
        pytest.skip("needs strace")
    models.encoder(), models.detector()
    (old := tmp_path / "old/crosscam-0.0.1.dist-info").mkdir(parents=True)
    (old / "METADATA").write_text("Name: crosscam\nVersion: 0.0.1\n")
    calls = tmp_path / "calls"
    tracing = ["strace", "-DfA", "--seccomp-bpf", "-e", "connect,bind,sendto", "-o", calls]
    with cluster.running(under=tracing) as ray, ThreadPoolExecutor() as pool:
        ray.start_head()
        ray.start_node(PYTHONPATH=str(old.parent))
        refusal = crosscam("index", footage, status=1, **ray.variables).stderr
        assert "is left out. It has Crosscam 0.0.1, and the site runs" in refusal
        stranger = ray.variables | {"RAY_AUTH_TOKEN": "another"}
        assert "wants its token" in crosscam("index", footage, status=1, **stranger).stderr

        node, processes = ray.start_node(), set()
        index = [*tracing, *command("index", footage)]
        run = pool.submit(subprocess.run, index, env=os.environ | ray.variables, timeout=120)
        wait_for(lambda: processes.update(node.running("index_file")) or run.done(), 130)
        assert run.result().returncode == 0
    assert len(processes) == 1, "the second file had to load the models again"
    people = rows(site, select(Link.person_id))
    assert (len(people), len(set(people))) == (4, 2)
    contacted = set(ADDRESS.findall(calls.read_text().replace("::ffff:", "")))
    assert contacted
    assert [(p, a) for p, a in contacted if p == DNS_PORT or not is_loopback(a)] == []


@pytest.mark.parametrize(
    ("difference", "message"),
    [
        ({"sqlite_host": "another-machine"}, "Set database_url"),
        ({"mark": "/a/folder/of/another/machine"}, "Set media_url"),
        ({"encoder_sha256": "0" * 64}, "not the same file"),
    ],
)
def test_a_node_says_why_it_cannot_work_for_a_site(site, difference, message):
    with pytest.raises(Unfit, match=message):
        open_site(replace(order_for(site), **difference), 1, "cpu")


def test_a_node_keeps_to_its_cores(shared, site):
    on_node = open_site(order_for(site), 1, "cpu")
    assert on_node.detector().runner.parallel_calls == 1


def test_only_its_own_holder_takes_a_job_back_early(site, footage):
    job_id = queue(site, min(footage.iterdir()))
    with site.store.database.write() as session:
        first = jobs.claim_next(session, job_id, "task")
    with site.store.database.write() as session:
        assert jobs.claim_next(session, job_id, "other") is jobs.claim_next(session) is None
        assert jobs.claim_next(session, job_id, "task")
    with site.store.database.write() as session, pytest.raises(jobs.ClaimLost):
        jobs.renew(session, first)


def test_ray_is_needed_only_with_an_address(shared, site, crosscam, footage, tmp_path):
    (tmp_path / "ray.py").write_text("raise ModuleNotFoundError")
    without = {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    address = {"CROSSCAM_RAY_ADDRESS": f"127.0.0.1:{free_port()}"}
    video = min(footage.iterdir())
    assert "crosscam[ray]" in crosscam("index", video, status=1, **without, **address).stderr
    assert "host and port" in crosscam("index", video, status=1, CROSSCAM_RAY_ADDRESS="auto").stderr
    assert crosscam("index", video, "--json", **without).lines[0]["sightings"] == 2
