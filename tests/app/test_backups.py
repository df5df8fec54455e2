"""Backing up and restoring a store that is in use, erasing a person, and the audit log."""

import sqlite3
import threading

import pytest
from sqlalchemy import delete, select, update
from sqlalchemy.exc import DatabaseError

from app.errors import UserError
from app.roles import Role
from app.services import (
    accounts,
    audit,
    backups,
    cases,
    credentials,
    decisions,
    erasing,
    evidence,
    saved_searches,
    watches,
)
from app.services.search import Query, search
from app.services.site import Site
from storage.errors import StoreError
from storage.schema import Crop, Event
from storage.scope import Scope
from tests.stores import add_live_recording, look

pytestmark = pytest.mark.both_databases


def found(site, name):
    matches = search(site, Query(look(name)), Scope(), top=99, include_weak=False, actor="test")
    return sorted(match.sighting_id for match in matches)


def on_sqlite_in(site, folder):
    return Site(site.settings.model_copy(update={"data_dir": folder, "database_url": None}))


def crops(site):
    return sorted(int(path.stem) for path in site.store.media.root.glob("live/*/crops/*.jpg"))


@pytest.fixture
def site(site):
    """Ann is sightings 1 and 3."""
    add_live_recording(site, "door", [("ann", 0), ("bo", 20)], seconds=40)
    add_live_recording(site, "yard", [("ann", 0)], hours=1, seconds=20)
    return site


@pytest.mark.sqlite_only
def test_a_backup_taken_during_writes_is_whole(site, crosscam, tmp_path):
    def write():
        while not stopping.wait(0.05):
            add_live_recording(site, "gate", [("cy", 0)], seconds=10)

    site.store.media.put("gate.mp4", b"video")  # Each recording is an import for a moment.
    stopping, writer = threading.Event(), threading.Thread(target=write)
    writer.start()
    try:
        crosscam("backup", tmp_path / "backup")
    finally:
        stopping.set()
        writer.join()
    crosscam("restore", tmp_path / "backup", CROSSCAM_DATA_DIR=tmp_path / "new")
    new = on_sqlite_in(site, tmp_path / "new")
    assert found(new, "ann") == [1, 3]
    with new.store.database.read() as session:
        assert crops(new) == sorted(session.scalars(select(Crop.sighting_id)))
    assert len(crops(new)) > 3


def test_restoring_under_a_running_process_keeps_the_log_and_reuses_no_id(site, tmp_path):
    accounts.add(site, "kim", "a long password", Role.admin, "test")
    accounts.add(site, "eve", "a long password", Role.admin, "test")
    kims, eves = (credentials.add_token(site, name, "script", 1, "test") for name in ("kim", "eve"))
    backups.back_up(site, tmp_path / "backup", "test")
    accounts.remove(site, "eve", "test")
    erasing.erase(site, erasing.plan(site, 1), "lee")
    [later] = add_live_recording(site, "gate", [("cy", 0)], seconds=10)
    assert (found(site, "ann"), found(site, "cy")) == ([], [later])
    other = Site(site.settings)
    with pytest.raises(UserError, match="--replace"):
        backups.restore(other, tmp_path / "backup", "test", replace=False)
    assert backups.restore(other, tmp_path / "backup", "test", replace=True).erased_since == 1
    assert (found(site, "ann"), found(site, "cy"), crops(site)) == ([1, 3], [], [1, 2, 3])
    assert [event.action for event in audit.events(site, actor="lee", limit=9)] == ["erase"]
    assert [account.name for account in accounts.listed(site)] == ["kim"]
    assert [bool(credentials.identify(site, token)) for token in (kims, eves)] == [True, False]
    assert add_live_recording(site, "gate", [("di", 0)], seconds=10)[0] > later


def test_an_incomplete_or_newer_backup_changes_nothing(site, tmp_path):
    backups.back_up(site, folder := tmp_path / "backup", "test")
    with pytest.raises(UserError, match="not empty"):
        backups.back_up(site, folder, "test")
    with pytest.raises(UserError, match="not a finished backup"):
        backups.restore(site, folder / "media", "test", replace=True)
    next(folder.rglob("*.jpg")).unlink()
    with pytest.raises(UserError, match="lacks 1 file"):
        backups.restore(site, folder, "test", replace=True)
    (connection := sqlite3.connect(folder / "crosscam.db")).executescript(
        "UPDATE alembic_version SET version_num = '9999'"
    )
    connection.close()
    before = (folder / "crosscam.db").read_bytes()
    with pytest.raises(StoreError, match="newer"):
        backups.restore(site, folder, "test", replace=True)
    with pytest.raises(StoreError, match="newer"):
        evidence.best_crop(on_sqlite_in(site, folder), 1)
    assert (found(site, "ann"), (folder / "crosscam.db").read_bytes()) == ([1, 3], before)


def test_erasing_leaves_only_what_it_names(site):
    cases.save(site, "Theft", [3], "", "test")
    decisions.confirm(site, 1, "test")
    search_id = saved_searches.from_photos(site, Query(look("ann")), "test")
    for name in ("ann", "bo"):
        watches._make(site, Query(look(name)), [], watches.Terms(name), "test")
    with site.store.database.read() as session:
        vector = session.connection().exec_driver_sql("SELECT vector FROM sightings").first()[0]
    planned = erasing.plan(site, 1)
    erasing.erase(site, planned, "test")
    assert (found(site, "ann"), found(site, "bo"), crops(site)) == ([3], [2], [2, 3])
    assert [watch.name for watch in watches.active(site)] == ["bo"]
    with pytest.raises(UserError, match="no search"):
        saved_searches.reopen(site, search_id)
    assert "The case Theft keeps 1 sighting" in planned.kept[0]
    assert sum("still shows them" in line for line in planned.kept) == 2
    assert not any(vector in p.read_bytes() for p in site.settings.data_dir.glob("crosscam.db*"))


def test_a_person_who_has_changed_since_the_admin_looked_is_not_erased(site):
    planned = erasing.plan(site, 1)
    add_live_recording(site, "gate", [("ann", 0)], hours=2, seconds=10)
    with pytest.raises(UserError, match="has changed"):
        erasing.erase(site, planned, "test")
    assert found(site, "ann") == [1, 3, 4]


@pytest.mark.parametrize("change", [delete(Event), update(Event).values(actor="someone else")])
def test_the_audit_log_cannot_be_changed(site, change):
    found(site, "ann")
    with pytest.raises(DatabaseError, match="append-only"), site.store.database.write() as session:
        session.execute(change)
