"""Accounts, against the real server: every route, each role, and hostile text on every page."""

import http.client
import json
import re
import subprocess
import sys
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from app.api.limits import Allowance
from app.errors import UserError
from app.roles import Role
from app.services import (
    accounts,
    audit,
    cases,
    credentials,
    importing,
    server_files,
    uploads,
    watches,
)
from app.services.exporting import export_case
from app.services.indexing import see_through
from app.services.site import Site
from benchmarks.common import environment, running_app
from storage.columns import now
from storage.schema import Credential

PASSWORD = "correct horse é"
HOSTILE = "=cmd() <img src=x> **b** [l](x) :red[r] \"q' ../.."
LIST_ROUTES = """
import json
from app.main import app
print(json.dumps([
    (route.path, sorted(getattr(route, "methods", None) or [type(route).__name__]))
    for route in app._build_starlette_app().routes
]))
"""
BEYOND_VIEWERS = {
    "/uploads/{batch}": Role.investigator,
    "/exports/{export_id:int}.zip": Role.investigator,
    "/_stcore/upload_file/{session_id}/{file_id}": Role.investigator,
    "/alerts/{first:int}/{last:int}/{state}": Role.investigator,
    "/_stcore/metrics": Role.admin,
}
SELF_REFUSING = "/login", "/_stcore/agent/interact"
SOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}
VIEWER_PAGES = ["Live", "Watches", "People", "Route", "Playback"]
INVESTIGATOR_PAGES = ["Search", *VIEWER_PAGES, "Cases", "Cameras", "Footage"]


@pytest.fixture(scope="module")
def served(models, footage, tmp_path_factory):
    """Everything that a user can name has a hostile name."""
    folder = tmp_path_factory.mktemp("served")
    site = Site(models.settings.model_copy(update={"data_dir": folder}))
    site._detector, site._encoder, batch = models.detector(), models.encoder(), uploads.new_batch()
    with uploads.receiving(site, batch, f"{HOSTILE}_20260131_140500.mp4", 1) as file:
        file.write(min(footage.iterdir()).read_bytes())
    [planned] = importing.plan_uploads(uploads.staged(site, batch), site.settings.time_zone).files
    [job] = importing.enqueue(site, [planned.on_camera(HOSTILE)], HOSTILE)
    see_through(site, job, lambda _: None)
    export_case(site, cases.save(site, HOSTILE, [1], HOSTILE, HOSTILE), blur=False, actor=HOSTILE)
    watches.from_person(site, 1, watches.Terms(HOSTILE, HOSTILE), HOSTILE)
    for role in reversed(Role):
        accounts.add(site, role, PASSWORD, role, "test")
    accounts.add(site, HOSTILE, PASSWORD, Role.viewer, "test")
    tokens = {role: credentials.add_token(site, role, HOSTILE, 1, "test") for role in Role}
    with running_app(folder) as port:
        yield SimpleNamespace(site=site, port=port, tokens=tokens, url=f"http://127.0.0.1:{port}")


def ask(served, path, method="GET", role=None, body=None, **headers):
    headers |= {"Authorization": f"Bearer {served.tokens[role]}"} if role else {}
    connection = http.client.HTTPConnection("127.0.0.1", served.port)
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    connection.close()
    return response


def log_in(served, name, password=PASSWORD, query=""):
    form = urlencode({"name": name, "password": password})
    return ask(served, f"/login{query}", "POST", body=form)


def test_every_route_with_no_credentials_and_with_each_role(served):
    listing = subprocess.check_output(
        [sys.executable, "-c", LIST_ROUTES], env=environment(served.site.settings.data_dir)
    )
    routes, wrong = json.loads(listing), []
    assert {*BEYOND_VIEWERS, "/_stcore/stream", "/live.json"} <= {path for path, _ in routes}
    for pattern, methods in routes:
        path = re.sub(r"\{.*?\}", "1", pattern) or "/"
        least = BEYOND_VIEWERS.get(pattern, Role.admin if "/agent" in path else Role.viewer)
        for method in methods:
            is_socket, verb = method == "WebSocketRoute", method if method.isupper() else "GET"
            # Streamlit has refusals of its own, which a matching pair of these gets past.
            headers = SOCKET if is_socket else {"Cookie": "_streamlit_xsrf=ab", "X-Xsrftoken": "ab"}
            for role in (None, *Role):
                status = ask(served, path, verb, role, **headers).status
                is_due = role and list(Role).index(role) >= list(Role).index(least)
                expected = 401 if not (role or is_socket) else 403
                if is_due or path in ("/login", "/healthz"):
                    is_right = status < 500 and (status not in (401, 403) or path in SELF_REFUSING)
                else:
                    is_right = status == expected
                wrong += [(method, pattern, role, status)] * (not is_right)
    assert not wrong, str(wrong)


def test_a_claimed_identity_or_another_site_gets_nothing(served):
    claim = {"X-Crosscam-Identity": json.dumps({"actor": "x", "role": "admin"})}
    assert ask(served, "/sightings/1/crop.jpg", **claim).status == 401
    assert ask(served, "/live.json", Authorization="Bearer wrong").status == 401
    assert ask(served, "/live.json", role=Role.admin, Origin="http://other.example").status == 403
    assert ask(served, "/live.json", role=Role.admin, Host="cams.example").status == 200
    assert ask(served, "/people?a=1", Accept="text/html").headers["Location"] == (
        f"/login?next={quote('/people?a=1')}"
    )


@pytest.mark.parametrize(("wanted", "reached"), [("/people", "/people"), ("//x.example", "/")])
def test_a_log_in_leads_only_to_the_app_and_expires(served, wanted, reached):
    response = log_in(served, " Viewer ", query=f"?next={wanted}")
    assert response.headers["Location"] == reached
    assert "HttpOnly" in response.headers["Set-Cookie"]
    cookie = response.headers["Set-Cookie"].split(";")[0]
    assert ask(served, "/live.json", Cookie=cookie).status == 200
    with served.site.store.database.write() as session:
        ended = now() - timedelta(seconds=1)
        session.execute(update(Credential).filter_by(token_name=None).values(ends_at=ended))
    assert ask(served, "/live.json", Cookie=cookie).status == 401


def test_guessing_is_throttled_and_recorded(served):
    statuses = [log_in(served, HOSTILE, "guess").status for _ in range(6)]
    assert statuses == [401] * 5 + [429]
    assert log_in(served, HOSTILE).status == 429
    assert len(audit.events(served.site, actor="<img", action="log-in-failed", limit=9)) == 5
    assert log_in(served, "x", "x" * 10_000).status == 413


def test_an_allowance_runs_out_for_one_key_only():
    allowance = Allowance(2, 1e-6)
    assert [allowance.take(key) for key in "aaab"] == [True, True, False, True]


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(served):
    path, too_much = f"/uploads/{uploads.new_batch()}?name=a", {"Content-Length": str(10**12)}
    assert ask(served, path, "PUT", Role.admin, **too_much).status == 413


def test_viewing_is_audited_and_the_store_holds_no_secret(served):
    for path in ("/sightings/2/clip.mp4", "/exports/1.zip"):
        assert ask(served, path, role=Role.investigator).status == 200
    actions = [event.action for event in audit.events(served.site, actor="token:inv", limit=2)]
    assert actions == ["download-export", "view-clip"]
    folder = served.site.settings.data_dir
    content = b"".join(path.read_bytes() for path in folder.glob("crosscam.db*"))
    assert b"$argon2id$" in content
    assert not any(secret.encode() in content for secret in (PASSWORD, *served.tokens.values()))
    assert not folder.stat().st_mode & 0o077
    assert not [path for path in folder.rglob("*") if "cmd" in path.name]


@pytest.mark.both_databases
def test_the_last_admin_stays_and_a_new_password_ends_log_ins(site):
    with pytest.raises(UserError, match="one must be an admin"):
        accounts.add(site, "kim", PASSWORD, Role.viewer, "test")
    accounts.add(site, "kim", PASSWORD, Role.admin, "test")
    with pytest.raises(UserError, match="one must be an admin"):
        accounts.set_role(site, "kim", Role.viewer, "test")
    secret = credentials.log_in(site, "KIM", "correct horse e\N{COMBINING ACUTE ACCENT}", "test")
    assert credentials.identify(site, secret).actor == "user:kim"
    accounts.set_password(site, "kim", "another password", "test")
    assert credentials.identify(site, secret) is None


def open_as(browser, served, role, path):
    browser.clear_cookies()
    page = browser.new_page()
    page.set_viewport_size({"width": 1700, "height": 1000})
    page.goto(served.url + path)
    page.get_by_label("Name").fill(role)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    return page


def test_a_viewer_looks_and_changes_nothing(browser, served):
    page = open_as(browser, served, Role.viewer, "/people")
    expect(page.locator(".card")).to_have_count(2)
    expect(page.get_by_test_id("stTopNavLink")).to_have_text([*VIEWER_PAGES, "Account"])
    expect(page.locator(".card").first.get_by_role("button")).to_have_text(["Play clip", "Route"])
    page.goto(f"{served.url}/admin")
    page.get_by_role("dialog", name="Page not found").get_by_role("button", name="Close").click()
    page.get_by_role("link", name="Account").click()
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("button", name="Log in")).to_be_visible()
    assert page.request.get(f"{served.url}/live.json").status == 401
    assert audit.events(served.site, actor="user:viewer", action="browse", limit=1)


def test_names_and_notes_stay_text_on_every_page(browser, served, photos):
    page = open_as(browser, served, Role.admin, "/")
    expect(page.get_by_test_id("stTopNavLink")).to_have_text(
        [*INVESTIGATOR_PAGES, "Admin", "Account"]
    )
    page.locator("input[type=file]").set_input_files(photos / "pale.jpg")
    for name in ("", "Watches", "People", "Route", "Playback", "Cases", "Cameras", "Admin"):
        if name == "Route":
            page.get_by_role("button", name="Route").first.click()
        elif name:
            page.get_by_role("link", name=name, exact=True).click()
        expect(page.get_by_role("heading", name=name or "Search").first).to_be_visible()
        shown = page.get_by_text(HOSTILE).or_(page.locator("input[value^='=cmd']"))
        expect(shown.locator("visible=true").first).to_be_visible()
        expect(page.locator("img[src=x], a[href=x], strong:text-is('b')")).to_have_count(0)
    expect(page.get_by_role("row", name="user:admin search")).to_be_visible()
    assert not list(served.site.store.media.root.rglob("*pale*"))


def test_the_app_reads_only_the_folders_that_it_is_given(site, footage, tmp_path):
    (tmp_path / "out").symlink_to(sys.prefix)
    site.store.media.put("uploads/a.mp4", b"")
    assert server_files.check(site, footage) == footage
    for path in (tmp_path / "out", footage / "../../..", site.store.media.path("uploads/a.mp4")):
        with pytest.raises(UserError, match="only below"):
            server_files.check(site, path)
