import pickle

import pytest
from sqlalchemy import select, text, update
from sqlalchemy.exc import IntegrityError

from app.errors import UserError
from app.roles import Role
from app.services import accounts, audit, cases, clocks, credentials, decisions, watches
from app.services.deleting import delete_sightings
from app.services.moving import copy_database
from app.services.search import Query, search
from app.services.site import Site
from storage import copying
from storage.columns import now
from storage.schema import Base, Feed
from storage.scope import Scope
from tests.stores import add_live_recording, add_recording, look, people

PASSWORD = "a long password"


@pytest.fixture
def used(site):
    add_recording(site, "door", [("ann", 0), ("bo", 20)])
    add_live_recording(site, "yard", [("ann", 100), ("bo", 120), ("cy", 140)])
    clocks.set_offset(site, "door", 1.5, "kim")
    decisions.confirm(site, 3, "kim")
    cases.save(site, "Theft 😀", [1, 3], "A note", "kim")
    watches._make(site, Query(look("ann")), [], watches.Terms("Ann"), "kim")
    accounts.add(site, "kim", PASSWORD, Role.admin, "kim")
    with site.store.database.write() as session:
        session.add(Feed(camera_id=2, address="yard.mp4", masks=[[0, 0, 0.5, 0.5]]))
        delete_sightings(session, [5])
    return site


def on(site, url):
    return Site(site.settings.model_copy(update={"database_url": url}))


def rows(site):
    with site.store.database.read() as session:
        return {
            name: [
                [pickle.dumps(value) for value in row]
                for row in session.execute(select(table).order_by(*table.primary_key))
            ]
            for name, table in Base.metadata.tables.items()
        }


def found(site):
    matches = search(site, Query(look("ann")), Scope(), top=9, include_weak=False, actor="kim")
    return [(match.sighting_id, match.score) for match in matches]


def test_a_site_moves_across_whole_and_goes_on_there(used, postgres_url, crosscam):
    moved, before = on(used, postgres_url), rows(used)
    moved.claim_encoder()
    assert "4 sightings" in crosscam("db", "copy", postgres_url).stdout
    after = rows(moved)
    after["events"].pop()
    assert rows(used) == before == after
    [event] = audit.events(moved, action="DB-COPY", limit=9)
    assert postgres_url not in audit.describe(event)
    assert found(moved) == found(used) != []
    assert credentials.log_in(moved, "kim", PASSWORD, "test")
    assert add_recording(moved, "hall", [("ann", 200)]) == [6]
    clocks.set_offset(moved, "door", 2, "kim")
    assert people(moved) == [[1, 3, 6], [2, 4]]
    for emptying in ("DELETE FROM events", "TRUNCATE events"):
        with pytest.raises(IntegrityError), moved.store.database.write() as session:
            session.execute(text(emptying))
    with pytest.raises(UserError, match="not empty"):
        copy_database(used, postgres_url, "kim")


def test_a_copy_that_cannot_be_whole_leaves_nothing_and_can_be_tried_again(used, postgres_url):
    def cut_off(done, _total):
        if done == 4:  # The sightings.
            raise KeyboardInterrupt

    def run_a_camera(claim):
        with used.store.database.write() as session:
            session.execute(update(Feed).values(claim=claim, heartbeat_at=now()))

    with pytest.raises(KeyboardInterrupt):
        copy_database(used, postgres_url, "kim", cut_off)
    with pytest.raises(UserError, match="used meanwhile"):
        copy_database(used, postgres_url, "kim", lambda *_: audit.record(used, "lee", "search"))
    run_a_camera("a worker")
    with pytest.raises(UserError, match="are running"):
        copy_database(used, postgres_url, "kim")
    run_a_camera(None)
    with (moved := on(used, postgres_url)).store.database.read() as session:
        assert not any(copying.row_counts(session).values())
    assert copy_database(used, postgres_url, "kim")["sightings"] == 4
    assert people(moved) == people(used)
