"""The HTTP API, on footage that comes in through it."""

import hashlib
import io
import json
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest
import schemathesis
import uvicorn
from fastapi.routing import iter_route_contexts
from hypothesis import HealthCheck, Phase, given, settings
from PIL import Image
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from schemathesis.checks import not_a_server_error
from sqlalchemy import select

from app.api.rest import LARGEST_FORM_BYTES, LARGEST_JSON_BYTES, application
from app.api.rest import alerts as alert_operations
from app.roles import Role
from app.services import alerts, audit, credentials, feed_states, outages, uploads
from app.services.site import Site
from app.worker.loop import work_once
from benchmarks.common import free_port
from storage.columns import now
from storage.schema import Feed, Sighting, Watch
from tests import media
from tests.api import bearer, clients_of

ROLES = {
    Role.admin: ["POST /cameras", r"\w+ /cameras/1/stream"],
    Role.investigator: [
        "PATCH /(cameras|alerts)/1",
        r"\w+ /(imports|searches|cases)\b.*",
        r"POST /(watches|sightings)\b.*",
    ],
    Role.viewer: ["GET .*"],
}
"""As on the matching pages. The first pattern that fits counts."""


@pytest.fixture(scope="module")
def site(models, tmp_path_factory):
    site = Site(models.settings.model_copy(update={"data_dir": tmp_path_factory.mktemp("api")}))
    site.detector, site.encoder = models.detector, models.encoder
    return site


@pytest.fixture(scope="module")
def as_(site, footage):
    clients = clients_of(site)
    door, yard = sorted(footage.iterdir())
    post = clients(Role.investigator).post
    named = {"name": door.name, "camera": "Door"}
    ok(post("/api/imports/upload", params=named, content=door.read_bytes()), 202)
    told = {"path": str(yard), "camera": "Yard", "start": "2026-01-31T14:20:00"}
    ok(post("/api/imports", json=told), 202)
    while work_once(site):
        pass
    return clients


@pytest.fixture(scope="module")
def api(as_):
    return as_(Role.admin)


@pytest.fixture(scope="module")
def port(api):
    server = uvicorn.Server(uvicorn.Config(api.app, port=free_port(), log_level="warning"))
    (thread := threading.Thread(target=server.run)).start()
    while thread.is_alive() and not server.started:
        time.sleep(0.02)
    yield server.config.port
    server.should_exit = True
    thread.join()


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refused(response, status, message):
    assert (response.status_code, message in response.text) == (status, True), response.text


def everything(api, path, **query):
    items, query = [], query | {"limit": 1}
    while True:
        page = ok(api.get(path, params=query))
        items += page["items"]
        if page["next"] is None:
            return items
        query["cursor"] = page["next"]


def last_event(site):
    (event,) = audit.events(site, limit=1)
    return event.actor, event.action


def events_in(response):
    blocks = response.text.replace("\r", "").strip().split("\n\n")
    return [dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks]


def raise_alert(site, api, name):
    watch = ok(api.post("/api/sightings/1/watches", json={"name": name}), 201)["watch"]
    with site.store.database.write() as session:
        assert alerts.raise_once(
            session, session.get(Watch, watch["id"]), session.get(Sighting, 2), 0
        )
    return ok(api.get("/api/alerts", params={"watch_id": watch["id"]}))["items"][0]


def test_every_route_asks_for_credentials_and_for_the_role_of_its_page(site, as_):
    walked = [
        (method, re.sub(r"\{.*?\}", "1", route.path))
        for route in iter_route_contexts(application.build(site).routes)
        for method in route.methods or ["GET"]
        if method != "HEAD"
    ]
    assert len(walked) > 30
    for method, path in walked:
        needed = next(
            role
            for role, patterns in ROLES.items()
            if any(re.fullmatch(pattern, f"{method} {path}") for pattern in patterns)
        )
        # No row has this id, so nothing changes.
        target = f"/api{path.replace('/1', '/999')}?seconds=0"
        assert as_(None).request(method, target).status_code == 401, path
        for place, role in enumerate(Role):
            status = as_(role).request(method, target).status_code
            assert status != 401
            assert (status == 403) == (place < list(Role).index(needed)), (method, path, role)
    assert as_(None).get("/metrics").status_code == 401
    assert as_(None).get("/healthz").text == "ok"


def test_imports_are_indexed_and_lists_are_paged(site, api):
    yard, door = everything(api, "/api/imports")
    assert [(each["camera_name"], each["status"], each["started_at"]) for each in (door, yard)] == [
        ("Door", "indexed", "2026-01-31T13:05:00Z"),
        ("Yard", "indexed", "2026-01-31T13:20:00Z"),
    ]
    assert door["actor"] == "token:investigator/test"
    seen = everything(api, "/api/sightings")
    assert [each["camera"] for each in seen] == ["Yard", "Yard", "Door", "Door"]
    assert last_event(site) == ("token:admin/test", "browse")
    assert everything(api, "/api/sightings", after="2026-01-31T14:15:00") == seen[1::-1]
    assert ok(api.get(f"/api/sightings/{seen[0]['sighting_id']}")) == seen[0]
    assert api.get(seen[0]["crop_url"]).headers["content-type"] == "image/jpeg"
    people = everything(api, "/api/people")
    assert [person["sighting_count"] for person in people] == [2, 2]
    route = everything(api, f"/api/people/{people[0]['id']}/sightings")
    assert [each["camera"] for each in route] == ["Door", "Yard"]
    assert route[0]["start"] == people[0]["first_seen"]
    assert last_event(site) == ("token:admin/test", "view-route")
    refused(api.get("/api/sightings/99"), 404, "There is no sighting 99.")
    refused(api.get("/api/sightings?camera=Roof"), 400, "no camera named Roof")


def test_imports_that_cannot_be_had_are_refused_and_leave_nothing(site, api, tmp_path):
    (tmp_path / "out").symlink_to(site.settings.data_dir)
    for path in (tmp_path / "out", "~nobody-at-all/x.mp4", tmp_path.parents[2]):
        refused(api.post("/api/imports", json={"path": str(path)}), 400, "only below")
        refused(api.post("/api/cameras", json={"name": "x", "address": str(path)}), 400, "below")
    refused(api.post("/api/imports", json={"path": str(tmp_path)}), 400, "No video files")
    refused(api.post("/api/imports", json={"path": f"{tmp_path}/{'x' * 300}"}), 400, "too long")
    upload = "/api/imports/upload?name=../notes.mp4"
    refused(api.post(upload, content=b"not a video"), 400, "../notes.mp4 cannot be read")
    refused(api.post(upload, content=iter([b"x"])), 411, "must state its length")
    assert not list(site.store.media.path("staging").glob("*/*"))
    assert len(everything(api, "/api/imports")) == 2


@pytest.mark.parametrize(
    ("path", "limit"),
    [
        ("/api/cases", LARGEST_JSON_BYTES),
        ("/api/searches", LARGEST_FORM_BYTES),
        ("/api/watches", LARGEST_FORM_BYTES),
        ("/api/imports/upload?name=a.mp4", uploads.LARGEST_BYTES),
    ],
)
def test_a_body_over_its_limit_is_refused_unread(api, path, limit):
    def body():
        raise AssertionError("The body was read.")
        yield

    headers = {"Content-Length": str(limit + 1), "Content-Type": "multipart/form-data; boundary=x"}
    assert api.post(path, content=body(), headers=headers).status_code == 413


def test_a_body_that_states_no_length_is_cut_off_too(api):
    assert (
        api.post("/api/cases", content=iter([b" " * LARGEST_JSON_BYTES, b" "])).status_code == 413
    )


def test_a_photo_finds_its_person_and_never_touches_the_disk(site, api, monkeypatch):
    def rollover(_file):
        raise AssertionError("The photo went to a temporary file.")

    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", rollover)
    Image.fromarray(media.person("dark")).save(photo := io.BytesIO(), "TIFF", compression="lzma")
    large = {"photos": ("dark.tif", photo.getvalue() + np.random.default_rng(0).bytes(2 * 10**6))}
    before = {*site.store.media.root.rglob("*")}
    found = ok(api.post("/api/searches?limit=1", files=large), 201)
    assert {*site.store.media.root.rglob("*")} == before
    assert last_event(site) == ("token:admin/test", "search")
    assert found["coverage"].keys() == {"Door", "Yard"}
    ranked = everything(api, f"/api/searches/{found['search_id']}", include_weak=True)
    assert ranked[0]["sighting_id"] == found["items"][0]["sighting_id"]
    assert {(each["camera"], each["start_seconds"] > 3) for each in ranked[:2]} == {
        ("Door", True),
        ("Yard", False),
    }
    others = ok(api.post(f"/api/sightings/{ranked[0]['sighting_id']}/searches"), 201)
    assert others["items"][0]["sighting_id"] == ranked[1]["sighting_id"]
    refused(api.post("/api/searches", files={"photos": ("a.jpg", b"x")}), 400, "a.jpg cannot be")


def test_a_live_camera_is_set_up_and_measured_and_its_password_never_shown(site, as_, api):
    name, secret = 'Gate "1"\\', "hunter2#@"
    new = {"name": name, "address": "rtsp://127.0.0.1:9/a", "user": "u", "password": secret}
    answers = [api.post("/api/cameras", json=new)]
    path = f"/api/cameras/{ok(answers[0], 201)['id']}"
    assert last_event(site) == ("token:admin/test", "camera-add")
    assert ok(api.get(path))["stream"]["address"] == "rtsp://u:***@127.0.0.1:9/a"
    assert ok(as_(Role.viewer).get(path))["stream"]["address"] is None

    with site.store.database.write() as session:
        feed_states.claim(session, feed := session.scalar(select(Feed)))
        outages.end(session, feed.camera_id, now())
        feed.picture_at, feed.analysed_rate, feed.delay_seconds = now(), 4.5, 0.25
        feed.queued_frames, feed.dropped_frames = 2, 7
    ok(api.post("/api/sightings/1/searches?camera=Yard"), 201)
    answers.append(as_(Role.viewer).get("/metrics"))
    figures = {
        (sample.name.removeprefix("crosscam_"), sample.labels["camera"]): sample.value
        for family in text_string_to_metric_families(answers[-1].text)
        for sample in family.samples
    }
    kinds = "up", "frames_per_second", "delay_seconds", "queued_frames", "dropped_frames_total"
    assert [figures[f"camera_{kind}", name] for kind in kinds] == [1, 4.5, 0.25, 2, 7]
    assert figures["search_seconds_sum", "Yard"] > 0

    stream = ok(api.patch(f"{path}/stream", json={"is_paused": True, "masks": [[0, 0, 1, 0.5]]}))
    assert (stream["stream"]["state"], stream["stream"]["masks"]) == ("paused", [[0, 0, 1, 0.5]])
    change = {"name": "Gate", "time_zone": "Asia/Tokyo", "clock_offset_seconds": -3}
    assert ok(api.patch(path, json=change)).items() >= change.items()
    for wrong in ({"name": None}, {"name": ""}, {"address": f"ftp://u:{secret}@127.0.0.1"}):
        answers.append(api.post("/api/cameras", json={"password": secret} | wrong))
        answers.append(api.post("/api/cameras", json=new | wrong))
        assert answers[-1].status_code in (400, 422)
    assert not any("hunter2" in each.text for each in (*answers, api.get("/api/cameras")))
    assert api.delete(f"{path}/stream").status_code == 204
    assert api.get(path).status_code == 404


def test_a_watch_begins_from_a_photo_and_its_alert_is_handled(site, api, photos):
    street = {"photos": ("street.jpg", (photos / "street.jpg").read_bytes())}
    begun = ok(api.post("/api/watches", files=street, data={"name": "Child", "hours": "2"}), 201)
    assert "The largest is used" in begun["cautions"][0]
    assert api.get(begun["watch"]["picture_url"]).headers["content-type"] == "image/jpeg"
    assert not ok(api.post(f"/api/watches/{begun['watch']['id']}/end"))["is_active"]
    alert = raise_alert(site, api, "Thief")
    handled = ok(api.patch(f"/api/alerts/{alert['id']}", json={"state": "dismissed"}))
    assert handled["handled_by"] == "token:admin/test"
    assert last_event(site) == ("token:admin/test", "alert-dismissed")
    assert everything(api, "/api/alerts", state="dismissed") == [handled]


def test_the_stream_resumes_follows_and_ends_with_its_token(site, api, monkeypatch):
    monkeypatch.setattr(alert_operations, "POLL_SECONDS", 0.02)
    first, second = (raise_alert(site, api, name) for name in ("first", "second\n\ndata: x"))
    resumed = api.get("/api/alerts/stream?seconds=0", headers={"Last-Event-ID": str(first["id"])})
    _, event = events_in(resumed)
    assert (event["event"], event["id"]) == ("alert", str(second["id"]))
    assert json.loads(event["data"]) == second

    polls, following = threading.Semaphore(0), alert_operations.listing.alerts_after

    def counting(*arguments):
        raised = following(*arguments)
        polls.release()
        return raised

    monkeypatch.setattr(alert_operations.listing, "alerts_after", counting)
    monkeypatch.setattr(alert_operations, "MOST_STREAMS", 1)
    with ThreadPoolExecutor() as pool:
        headers = bearer(site, Role.viewer, "passing")
        stream = pool.submit(api.get, "/api/alerts/stream?seconds=60", headers=headers)
        assert polls.acquire(timeout=30)
        assert api.get("/api/alerts/stream?seconds=0").status_code == 429
        third = raise_alert(site, api, "third")
        while polls.acquire(blocking=False):
            pass
        assert all(polls.acquire(timeout=30) for _ in range(2))
        credentials.remove_token(site, credentials.tokens(site)[-1].id, "test")
        ids = [int(event["id"]) for event in events_in(stream.result(timeout=30))]
    assert ids == [second["id"], third["id"]]
    assert api.get("/api/alerts/stream?seconds=0").status_code == 200


def test_a_case_is_made_and_exported(site, api):
    case = ok(api.post("/api/cases", json={"name": "Theft", "sighting_ids": [1, 2]}), 201)
    path = f"/api/cases/{case['id']}"
    assert ok(api.patch(path, json={"notes": "<b>=cmd()"}))["notes"] == "<b>=cmd()"
    assert [api.delete(f"{path}/sightings/2").status_code for _ in range(2)] == [204, 404]
    assert [entry["seen"]["sighting_id"] for entry in everything(api, f"{path}/sightings")] == [1]
    export = ok(api.post(f"{path}/exports", json={}), 201)
    assert last_event(site) == ("token:admin/test", "export")
    assert everything(api, f"{path}/exports") == [export]
    assert hashlib.sha256(api.get(export["url"]).content).hexdigest() == export["sha256"]


def test_the_docs_load_and_work_with_no_outside_request(site, port, browser):
    page, hosts = browser.new_page(), set()
    page.set_extra_http_headers(bearer(site, Role.viewer))
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.goto(f"http://127.0.0.1:{port}/api/docs")
    page.get_by_text("List Cameras").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("Europe/Paris")
    page.close()
    assert hosts == {"127.0.0.1"}


def test_schemathesis_finds_no_server_error(site, port):
    """It comes last, because it changes the store at will."""
    headers = bearer(site, Role.admin)
    url = f"http://127.0.0.1:{port}/api/openapi.json"
    statuses = set()
    for result in schemathesis.openapi.from_url(url, headers=headers).get_all_operations():
        modes = schemathesis.GenerationMode
        cases = [result.ok().as_strategy(generation_mode=mode) for mode in modes]

        @settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(cases[0] | cases[1])
        def attempt(case):
            if case.path == "/alerts/stream":
                case.query = {"seconds": 0}
            response = case.call_and_validate(headers=headers, checks=[not_a_server_error])
            statuses.add(response.status_code)

        attempt()
    assert statuses >= {200, 400, 404, 422}
