import base64
import json
from datetime import timedelta

import pytest
from sqlalchemy import update

from app.errors import UserError
from app.services import alerts, clocks, feed_states, feeds, notifying, watches
from app.services.search import Query, last_seen, search
from app.services.site import Site
from app.services.watching import watched
from app.settings import load_settings
from storage.columns import now
from storage.schema import AlertState, Delivery, Sighting
from storage.scope import Scope
from tests.cameras import http_server
from tests.stores import NOON, add_live_recording, add_recording, look

pytestmark = pytest.mark.both_databases


def hours_ago(hours):
    return (now() - NOON) / timedelta(hours=1) - hours


def watch(site, name="Ann"):
    return watches._make(site, Query(look("ann")), [], watches.Terms(name, "@all"), "test")


def configured(text, tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text(text)
    monkeypatch.setenv("CROSSCAM_CONFIG", str(tmp_path / "config.toml"))
    return Site(load_settings())


def test_a_new_watch_searches_the_last_hour_and_handling_is_recorded(site):
    add_live_recording(site, "door", [("ann", 0)], hours_ago(2))
    add_recording(site, "gate", [("ann", 0)], hours=None)
    add_live_recording(site, "yard", [("ann", 0), ("bo", 20), ("ann", 40)], hours_ago(0.5))
    assert watch(site) == (1, 2)
    alerts.handle(site, 1, 1, AlertState.dismissed, "kim")
    alerts.handle(site, 1, 2, AlertState.acknowledged, "lee")
    listed = [(a.seen.sighting_id, a.state, a.handled_by) for a in alerts.listed(site)]
    assert listed == [(5, "acknowledged", "lee"), (3, "dismissed", "kim")]
    watches.end(site, 1, "test")
    assert not watches.active(site)


def test_someone_who_is_seen_often_still_raises_alerts(site):
    add_live_recording(site, "till", [("ann", 15 * n) for n in range(60)], hours_ago(0.5), 900)
    assert watch(site)[1] == 60


def test_a_sighting_is_searched_as_it_is_now_until_it_closes(site):
    add_live_recording(site, "door", [("bo", 0)], hours_ago(0.01), is_open=True)
    clocks.set_offset(site, "door", 86400, "test")

    def found():
        scope = Scope(after=now() - timedelta(minutes=1), before=now())
        matches = search(site, Query(look("ann")), scope, top=9, include_weak=False, actor="test")
        return [match.sighting_id for match in matches]

    assert found() == []
    for change in ({"vector": look("ann")}, {"is_open": False}):
        with site.store.database.write() as session:
            session.execute(update(Sighting).values(**change))
        assert found() == [1]
    assert last_seen(site, Query(look("ann"))).describe().startswith("Last seen: door, ")
    assert watched(site, Scope(before=now())).lanes[0].watched_seconds == pytest.approx(36, abs=15)


def test_an_alert_is_sent_once_after_failures_and_a_restart(site, tmp_path, monkeypatch):
    received, statuses = [], iter([500, 200, 200])

    def respond(request):
        received.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        request.send_response(next(statuses))
        request.end_headers()

    add_live_recording(site, "door", [("ann", 0)], hours_ago(0.1))
    watch(site, "<b>Ann</b>\nBcc: x")
    with http_server(respond) as port:
        config = f'[alerts]\nnotify = ["json://127.0.0.1:{port}/hook"]'
        [target] = notifying.targets(first := configured(config, tmp_path, monkeypatch))
        assert [notifying.send_next(first, target) for _ in range(2)] == [False, None]
        notifying.clear_sent(first, [target])
        [target] = notifying.targets(restarted := Site(load_settings()))
        with site.store.database.write() as session:
            session.execute(update(Delivery).values(due_at=now()))
        assert [notifying.send_next(restarted, target) for _ in range(2)] == [True, None]
    assert received[1]["title"] == "Crosscam: <b>Ann</b> Bcc: x on door"
    assert base64.b64decode(received[1]["attachments"][0]["base64"])[:2] == b"\xff\xd8"


def test_an_address_that_apprise_cannot_use_is_named_by_its_place(site, tmp_path, monkeypatch):
    config = '[alerts]\nnotify = ["mqtt://127.0.0.1/alerts", "nonsense://secret"]'
    with pytest.raises(UserError, match=r"^Address 2 of alerts\.notify is not one"):
        notifying.targets(configured(config, tmp_path, monkeypatch))


def test_cameras_follow_the_settings_and_keep_what_those_leave_out(site, tmp_path, monkeypatch):
    feeds.add(site, "own", feeds.read_address("rtsp://127.0.0.1:1/a"), "test")
    config = '[[cameras]]\nname = "door"\nurl = "rtsp://127.0.0.1:1/b"\nuser = "a"\npassword = "@"'
    feeds.follow_config(configured(config, tmp_path, monkeypatch))
    feeds.pause(site, "door", True, "test")
    feeds.follow_config(configured(f"{config}\nmasks = [[0, 0, 1, 0.5]]", tmp_path, monkeypatch))
    door = feed_states.states(site)[0]
    assert (door.address, door.state) == ("rtsp://a:***@127.0.0.1:1/b", "paused")
    assert door.masks == [[0, 0, 1, 0.5]]
    with pytest.raises(UserError, match=r"config\.toml"):
        feeds.remove(site, "door", "test")
    feeds.follow_config(configured("", tmp_path, monkeypatch))
    assert [feed.name for feed in feed_states.states(site)] == ["own"]
    with pytest.raises(UserError, match="cannot be replayed") as refusal:
        feeds.add(site, "typo", feeds.read_address("admin:secret@10.0.0.1/a"), "test")
    assert "secret" not in str(refusal.value)
