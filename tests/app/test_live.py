"""One app with a camera for each fault, against MediaMTX. The tests share it, and run in order."""

import json
import signal
import time
import zipfile
from contextlib import ExitStack
from datetime import datetime
from io import BytesIO
from types import SimpleNamespace
from urllib.request import urlopen

import av
import numpy as np
import psutil
import pytest
from sqlalchemy import select

from app.services import cases, exporting, feed_states, feeds, outages
from app.services.site import Site
from app.services.watching import watched
from app.settings import load_settings
from app.worker.threads import cpu_count
from benchmarks.common import running_app
from reid.crops import resize
from storage.media import sha256_of
from storage.schema import Alert, Camera, Crop, Recording, Segment, Sighting
from storage.scope import Scope
from tests import cameras, media
from tests.cameras import Publisher, wait_for
from tracker.sightings import BOX

RECOVERY_SECONDS = 15
MJPEG_PASSWORD = "a:b@c/d#e%f"
FAULTY = {"late": "refuses the connection", "locked": "password is wrong"}


@pytest.fixture(scope="module")
def live(shared, models, rtsp_server, tmp_path_factory):
    models.encoder(), models.detector()
    folder = tmp_path_factory.mktemp("live")
    walk = [*media.walk("dark", 2), *media.pause(3)]
    clip = media.write_video(folder / "walk.mp4", walk)
    empty = media.write_video(folder / "empty.mp4", media.pause(2), codec="libx265")
    # In MPEG-TS each keyframe states its size, as a camera's does.
    sizes = [
        media.write_video(folder / f"{width}.ts", [resize(f, height, width) for f in walk])
        for height, width in ((360, 640), (540, 720))
    ]
    servers = {name: rtsp_server() for name in ("steady", "late", "frozen", "killed")}
    servers["locked"] = rtsp_server(password="another")
    for name, server in servers.items():
        Publisher(
            server if name == "late" else server.start(), "a", clip if name == "steady" else empty
        )
    resizing = Publisher(servers["steady"], "resized", sizes[0])
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CROSSCAM_DATA_DIR", str(folder / "store"))
        site, log = Site(load_settings()), stack.enter_context((folder / "log").open("wb"))
        port = stack.enter_context(cameras.mjpeg_server(walk[::2], 5, MJPEG_PASSWORD))
        urls = {name: server.url("a") for name, server in servers.items()}
        urls["resized"] = servers["steady"].url("resized")
        urls["mjpeg"] = f"http://{cameras.USER}:{MJPEG_PASSWORD}@127.0.0.1:{port}/video"
        for name, url in urls.items():
            feeds.add(site, name, feeds.read_address(url), "test")
        port = stack.enter_context(running_app(folder / "store", log=log))
        yield SimpleNamespace(
            site=site,
            servers=servers,
            port=port,
            folder=folder,
            resize=lambda: resizing.files.__setitem__(0, sizes[1]),
        )


def states(live):
    return {feed.name: feed for feed in feed_states.states(live.site)}


def are_live(live, names, since=0):
    found = states(live)
    return all(found[n].state == "live" and found[n].picture_at.timestamp() > since for n in names)


def rows(live, table, camera):
    query = select(table) if table is Recording else select(table).join(Recording)
    with live.site.store.database.read() as session:
        return session.scalars(query.join(Camera).where(Camera.name == camera)).all()


def get(live, path):
    return urlopen(f"http://127.0.0.1:{live.port}{path}").read()


def test_each_fault_is_named_and_ends_by_itself_without_disturbing_the_others(
    live, crosscam, photos
):
    wait_for(lambda: are_live(live, set(states(live)) - set(FAULTY)), 120)
    live.servers["frozen"].process.send_signal(signal.SIGSTOP)
    live.servers["killed"].kill()
    live.resize()
    crosscam("watch", "add", photos / "dark.jpg", "--name", "Dark coat")
    faults = FAULTY | {"frozen": "does not answer", "killed": "refuses the connection"}
    wait_for(lambda: all(cause in (states(live)[n].cause or "") for n, cause in faults.items()))
    assert json.loads(get(live, "/alerts.json"))["warnings"] == [
        "Down: frozen, killed, late, locked."
    ]
    tiles = {tile["name"]: tile for tile in json.loads(get(live, "/live.json"))}
    assert "picture" in tiles["steady"]
    assert "picture" not in tiles["frozen"]

    live.servers["frozen"].process.send_signal(signal.SIGCONT)
    live.servers["locked"].kill()
    live.servers["locked"].password = cameras.PASSWORD
    for name in ("late", "locked", "killed"):
        live.servers[name].start()
    ended_at = time.time()
    wait_for(lambda: are_live(live, faults, ended_at), RECOVERY_SECONDS)
    lanes = {lane.camera: lane for lane in watched(live.site, Scope()).lanes}
    assert "(it does not answer)" in lanes["frozen"].describe(live.site.settings.time_zone)
    for name in ("steady", "resized", "mjpeg"):
        assert [o.cause for o in outages.latest(live.site, states(live)[name].camera_id)] == [
            outages.NEW
        ]
        assert wait_for(lambda name=name: rows(live, Sighting, name))


def test_boxes_follow_a_change_of_resolution(live):
    later = wait_for(
        lambda: [r for r in rows(live, Recording, "resized") if r.geometry == [540, 720, 0]]
    )
    of_later = select(Sighting.boxes).filter_by(recording_id=later[0].id)

    def boxes():
        with live.site.store.database.read() as session:
            return session.scalar(of_later)

    assert np.frombuffer(wait_for(boxes), BOX)["xyxy"][:, 3].mean() == pytest.approx(465, abs=20)


def test_a_killed_worker_loses_no_commit_and_under_two_seconds_of_video(live, crosscam):
    wait_for(lambda: len(crosscam("alerts", "--json").lines) >= 2)
    [recording] = rows(live, Recording, "steady")
    with live.site.store.database.read() as session:
        before = [set(session.scalars(select(table.id))) for table in (Sighting, Alert)]
    [worker] = [p for p in psutil.Process().children(recursive=True) if "app.worker" in p.cmdline()]
    others = worker.children()
    assert len(others) == min(2, cpu_count()) - 1  # Seven cameras are shared between two.
    for process in (*others, worker):
        process.kill()
    killed_at = time.time()
    wait_for(lambda: are_live(live, states(live), killed_at + 1), RECOVERY_SECONDS)
    wait_for(lambda: rows(live, Recording, "steady")[0].is_complete)

    media_store = live.site.store.media
    segments = [s for s in rows(live, Segment, "steady") if s.recording_id == recording.id]
    assert all(s.sha256 == sha256_of(media_store.path(s.media_key)) for s in segments)
    frames = sum(len(list(av.open(media_store.path(s.media_key)).decode())) for s in segments)
    assert frames / media.RATE == pytest.approx(killed_at - recording.started_at.timestamp(), abs=2)
    with live.site.store.database.read() as session:
        assert before[0] <= set(session.scalars(select(Sighting.id)))
        assert before[1] <= set(session.scalars(select(Alert.id)))
        old = (
            select(Crop.media_key)
            .join(Sighting)
            .filter_by(recording_id=recording.id, is_open=False)
        )
        assert set(session.scalars(old)) == media_store.keys_below(f"{recording.media_key}/crops")
    causes = [o.cause for o in outages.latest(live.site, states(live)["steady"].camera_id)]
    assert outages.NOT_RUNNING in causes


def test_each_sighting_has_one_alert_with_its_true_time_and_a_clip(live, crosscam):
    alerts = crosscam("alerts", "--json").lines
    assert len({alert["sighting_id"] for alert in alerts}) == len(alerts)
    assert {alert["watch"] for alert in alerts} == {"Dark coat"}
    assert {alert["camera"] for alert in alerts} == {"steady", "resized", "mjpeg"}
    zero = live.servers["steady"].publishers[0].started_at
    for alert in (alert for alert in alerts if alert["camera"] == "steady"):
        # He is in view for the first two seconds of every five.
        assert (datetime.fromisoformat(alert["seen_at"]).timestamp() - zero + 0.5) % 5 < 3
    for camera in ("steady", "mjpeg"):
        id_ = next(alert["sighting_id"] for alert in alerts if alert["camera"] == camera)
        assert len(list(av.open(BytesIO(get(live, f"/sightings/{id_}/clip.mp4"))).decode())) >= 8


def test_an_export_names_its_segments_and_no_password_shows_anywhere(live, crosscam):
    ids = [
        sighting.id for name in ("steady", "mjpeg") for sighting in rows(live, Sighting, name)[:3]
    ]
    case = cases.save(live.site, "Live", ids, "", "test")
    export = exporting.export_case(live.site, case, blur=False, actor="test")
    archive = zipfile.ZipFile(live.site.store.media.path(export.media_key))
    facts = json.loads(archive.read("manifest.json"))
    for segment in (segment for source in facts["sources"] for segment in source["segments"]):
        assert segment["sha256"] == sha256_of(live.site.store.media.path(segment["file"]))
    for sighting in facts["sightings"]:
        with av.open(BytesIO(archive.read(sighting["original"]))) as original:
            times = [frame.time for frame in original.decode()]
        assert times == sorted(set(times))
        assert (
            sighting["original_start_seconds"] + times[-1] - times[0]
            >= sighting["end_seconds"] - 0.5
        )

    failed = crosscam("camera", "test", live.servers["steady"].url("missing"), status=1)
    assert "no stream at this path" in failed.stderr
    shown = [(live.folder / "log").read_text(), failed.stderr, crosscam("camera", "list").stdout]
    shown += [crosscam("camera", "list", "--json").stdout, get(live, "/live.json").decode()]
    shown += [archive.read(name).decode() for name in ("manifest.json", "report.html")]
    assert "is down: the user name or password is wrong" in shown[0]
    assert "Traceback" not in shown[0]
    assert not [
        text for text in shown for part in ("w#rd", "w%23rd", "d#e", "d%23e") if part in text
    ]
