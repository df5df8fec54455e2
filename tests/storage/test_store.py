from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import create_engine, delete, func, select, text, update

from app.services.recordings import place_in_time
from storage import encoders, jobs, vector_index
from storage.database import MIGRATIONS
from storage.errors import StoreError
from storage.schema import Base, Camera, Event, Job, Link, Person, Recording, Sighting, StartSource
from storage.scope import Scope
from storage.store import Store
from storage.timeline import retime

NOON = datetime(2026, 1, 31, 12, tzinfo=UTC)
EAST = np.array([1, 0], np.float32)

pytestmark = pytest.mark.both_databases


@pytest.fixture
def store(tmp_path, database_url):
    return new_store(tmp_path / "odd %20 name?", database_url)


def new_store(folder, url=None):
    store = Store(folder, url)
    with store.database.write() as session:
        encoders.adopt(session, "first", "a" * 64)
    return store


@pytest.fixture
def three(store):
    for degrees, camera in enumerate("abc"):
        add_sighting(store, camera, NOON, 10 * degrees)
    return store


def add_sighting(store, camera, started_at, degrees):
    with store.database.write() as session:
        session.add(person := Person())
        session.flush()
        recording = Recording(
            camera=Camera(name=camera, time_zone="Europe/Paris"),
            **dict.fromkeys(["file_name", "media_key", "sha256", "detector"], camera),
            media_stamp="",
            started_at=started_at,
            start_source=StartSource.operator,
        )
        session.add(recording)
        session.flush()
        sighting = Sighting(
            recording=recording,
            start_seconds=60,
            end_seconds=70,
            encoder_id=encoders.current(session).id,
            vector=np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]),
            boxes=b"",
            link=Link(person_id=person.id, actor="test"),
        )
        session.add(sighting)
        place_in_time(sighting, recording)
    return sighting


def nearest(store, limit=10, **scope):
    with store.database.read() as session:
        found = store.index.nearest(session, EAST, Scope(**scope), limit)
        return [sighting.recording.camera.name for sighting, _ in found]


def test_migrations_build_exactly_the_schema(store):
    with store.database.engine.connect() as connection:
        options = {"include_name": lambda name, *_: name != "search_vectors"}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, Base.metadata) == []


def test_a_store_from_a_newer_release_is_refused(store, database_url):
    with store.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer"):
        Store(store.media.root.parent, database_url)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "crosscam.db").write_text("precious" * 100)
    with pytest.raises(StoreError, match="not a database"):
        Store(tmp_path)
    assert (tmp_path / "crosscam.db").read_text() == "precious" * 100


def test_a_store_of_the_first_schema_keeps_its_encoder_and_its_sightings(tmp_path):
    with create_engine(f"sqlite:///{tmp_path}/crosscam.db").begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0001")
        for row in (
            "encoders VALUES (1, 'unused', 'b'), (2, 'first', 'a')",
            "cameras VALUES (1, 'door', 'UTC', 5)",
            "recordings VALUES (1, 1, 'f', 'k', 's', '', '1970-01-02 00:00:00', "
            "'operator', 'd', 9, 9, NULL, 1)",
            "sightings VALUES (1, 1, 0, 1, 2, x'003c0000', x'')",
        ):
            connection.execute(text(f"INSERT INTO {row}"))
    store = Store(tmp_path)
    assert nearest(store) == ["door"]
    with store.database.read() as session:
        assert session.execute(select(Sighting.starts_at, Sighting.ends_at)).one() == (86405, 86406)
        assert encoders.require(session, "a").name == "first"
        assert encoders.backlog(session) == encoders.Backlog(0, 0)


def test_the_index_holds_one_encoders_vectors_through_a_change_and_back(store):
    old = [add_sighting(store, camera, NOON, 0) for camera in ("door", "yard")]
    assert nearest(store) == ["door", "yard"]
    with store.database.write() as session:
        encoders.adopt(session, "second", "b" * 64)
    add_sighting(store, "gate", NOON, 10)
    assert nearest(store) == ["gate"]
    with store.database.write() as session:
        second = encoders.current(session)
        session.get(Sighting, old[0].id).encoder_id = second.id
        second.reembedded_through = old[0].id
    assert nearest(store) == ["door", "gate"]

    with store.database.write() as session:
        encoders.adopt(session, "first", "a" * 64)
    assert nearest(store) == ["yard"]
    with store.database.write() as session:
        first = encoders.current(session)
        assert len(encoders.next_waiting(session, first, 10)) == 2
        session.execute(update(Sighting).values(encoder_id=first.id))
        first.reembedded_through = 3
    assert nearest(store) == ["door", "yard", "gate"]


def test_the_index_follows_the_database(store):
    assert nearest(store) == []
    add_sighting(store, "far", NOON, 80)
    assert nearest(store) == ["far"]
    best = add_sighting(store, "best", NOON, 5)
    add_sighting(store, "near", NOON, 30)
    assert nearest(store) == ["best", "near", "far"]
    with store.database.write() as session:
        session.execute(delete(Sighting).filter_by(id=best.id))
    assert nearest(store, limit=2) == ["near", "far"]


def test_a_saved_index_is_used_only_with_its_own_database(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_index, "UNSAVED_ROWS", 2)
    first, second = new_store(tmp_path / "first"), new_store(tmp_path / "second")
    for store, angles in ((first, [80, 0]), (second, [0, 70, 30])):
        for degrees in angles:
            add_sighting(store, str(degrees), NOON, degrees)
    assert nearest(first) == ["0", "80"]
    snapshot = (tmp_path / "first/index.safetensors").read_bytes()
    add_sighting(first, "later", NOON, 10)
    assert nearest(reopened := Store(tmp_path / "first")) == ["0", "later", "80"]
    assert reopened.index._saved_count == 2
    for content in (snapshot, snapshot[:-9]):
        (tmp_path / "second/index.safetensors").write_bytes(content)
        assert nearest(reopened := Store(tmp_path / "second")) == ["0", "30", "70"]
        assert (tmp_path / "second/index.safetensors").read_bytes() != content


def test_filters_use_true_times_and_spare_unknown_ones(store):
    add_sighting(store, "noon", NOON, 0)
    late = add_sighting(store, "late", NOON + timedelta(hours=1), 10)
    add_sighting(store, "unknown", None, 20)
    during = NOON + timedelta(seconds=65)
    assert nearest(store, cameras=["late"]) == ["late"]
    assert nearest(store, after=during, before=during) == ["noon", "unknown"]
    assert nearest(store, after=NOON + timedelta(seconds=71)) == ["late", "unknown"]
    with store.database.write() as session:
        session.get(Camera, late.recording.camera_id).clock_offset_seconds = -3600
        retime(session, session.get(Recording, late.recording_id))
    assert nearest(store, after=during, before=during) == ["noon", "late", "unknown"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    starts=st.lists(st.integers(-200, 200), min_size=3, max_size=3),
    offsets=st.lists(st.integers(-200, 200), min_size=3, max_size=3),
    after=st.none() | st.integers(-300, 300),
    before=st.none() | st.integers(-300, 300),
)
def test_a_time_filter_keeps_just_what_touches_it(three, starts, offsets, after, before):
    def at(seconds):
        """The clocks go forward at zero."""
        moment = datetime(2026, 3, 29, 1, tzinfo=UTC) + timedelta(seconds=seconds or 0)
        return None if seconds is None else moment.astimezone(ZoneInfo("Europe/Paris"))

    expected = []
    with three.database.write() as session:
        for number, (start, offset) in enumerate(zip(starts, offsets, strict=True), 1):
            recording = session.get(Recording, number)
            recording.started_at, recording.camera.clock_offset_seconds = at(start), offset
            retime(session, recording)
            if (after is None or start + offset + 70 >= after) and (
                before is None or start + offset + 60 <= before
            ):
                expected.append(recording.camera.name)
    assert nearest(three, after=at(after), before=at(before)) == expected


def test_times_run_through_a_daylight_saving_change(store):
    recording = add_sighting(store, "door", datetime(2026, 3, 29, 0, 59, tzinfo=UTC), 0).recording
    assert recording.time_at(0).isoformat() == "2026-03-29T01:59:00+01:00"
    assert recording.time_at(120).isoformat() == "2026-03-29T03:01:00+02:00"


def test_a_job_has_one_owner_until_that_one_goes_silent(store):
    names = dict.fromkeys(["file_name", "media_key", "camera_name", "actor"], "x")
    with store.database.write() as session:
        session.add(Job(**names, start_source=StartSource.unknown))
    with store.database.write() as session:
        first = jobs.claim_next(session)
    with store.database.write() as session:
        assert jobs.claim_next(session) is None
        jobs.renew(session, first).heartbeat_at -= 2 * jobs.LEASE
    with store.database.write() as session:
        assert jobs.claim_next(session).id == first.id
    with store.database.write() as session, pytest.raises(jobs.ClaimLost):
        jobs.renew(session, first)


def test_a_file_imported_in_place_is_found_but_never_deleted(store, tmp_path):
    original = tmp_path / "50% #1 é.mp4"
    original.write_text("video")
    key = store.media.key_in_place(original)
    store.media.delete(key)
    assert store.media.path(key).read_text() == "video"


def test_writers_take_turns_though_they_share_only_the_database(store, tmp_path, database_url):
    url = database_url or store.database.engine.url

    def count_up(name):
        own = Store(tmp_path / name, url)
        for _ in range(20):
            with own.database.write() as session:
                encoders.current(session).deletions += 1

    with ThreadPoolExecutor() as pool:
        list(pool.map(count_up, "abc"))
    with store.database.read() as session:
        assert encoders.current(session).deletions == 60


def test_a_reader_keeps_its_snapshot(store):
    with store.database.read() as session:
        assert session.scalar(func.count(Sighting.id)) == 0
        add_sighting(store, "door", NOON, 0)
        assert session.scalar(func.count(Sighting.id)) == 0


def test_files_are_kept_from_other_processes_without_holding_up_writers(store, database_url):
    other = Store(store.media.root.parent, database_url)
    with store.keeping_files():
        add_sighting(other, "door", NOON, 0)
        with pytest.raises(TimeoutError), other.keeping_files(0.05):
            pass
    with other.keeping_files(0.05):
        assert nearest(other) == ["door"]


def test_wide_numbers_and_odd_text_come_back_alike(store):
    details = {"text": "nul \0", "number": 2**62}
    with store.database.write() as session:
        camera = Camera(id=2**40, name="a\0b\ud800 é😀", time_zone="UTC", plan_x=0.1 + 0.2)
        session.add_all([camera, Event(actor="", action="", details=details)])
    with store.database.read() as session:
        found = session.scalar(select(Camera).filter_by(name=camera.name))
        assert (found.id, found.name, found.plan_x) == (2**40, "a\ufffdb\ufffd é😀", 0.1 + 0.2)
        assert session.get(Camera, 2**63 - 1) is None
        assert session.scalar(select(Event.details)) == details
