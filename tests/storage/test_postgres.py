import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from traceback import format_exception

import numpy as np
import pytest
from sqlalchemy import func, select, text, update
from sqlalchemy.exc import DBAPIError

from app.services.recordings import add_sightings
from benchmarks import search
from reid.model_file import ModelFile
from storage import encoders, graph_index, postgres
from storage.errors import StoreError, Unavailable, is_disk_full
from storage.schema import Recording, Sighting
from storage.scope import Scope
from storage.store import Store
from storage.timeline import retime
from tests.postgres import OWNER
from tests.stores import add_recording, look

SIGHTINGS, TOP = 2000, 20


@pytest.fixture
def store(tmp_path, postgres_url):
    return Store(tmp_path, postgres_url)


@pytest.fixture(scope="module")
def drawn():
    return np.split(next(search.clustered_vectors(SIGHTINGS + 10, 32)), [10])


@pytest.fixture(scope="module")
def filled(postgres_server, drawn, tmp_path_factory):
    """Cameras 0 to 9 have 200 sightings each, in order."""
    store = Store(tmp_path_factory.mktemp("filled"), postgres_server.new_database())
    search.fill(store, drawn[1], ModelFile.find("cclm-compact"))
    return store


@pytest.fixture
def walking(monkeypatch):
    """Use the graph though the store is small, and look at few rows at a time."""
    monkeypatch.setattr(graph_index, "STEPS_PER_ROW", 0)
    monkeypatch.setattr(graph_index, "BREADTH", 40)


def refusal(folder, url):
    """Return the message, and all that a log would show."""
    with pytest.raises(StoreError) as raised:
        Store(folder, url)
    return str(raised.value), "".join(format_exception(raised.value))


def nearest(session, store, query, scope, limit=TOP):
    return [sighting.id for sighting, _ in store.index.nearest(session, query, scope, limit)]


def rows_walked(session):
    return session.scalar(
        text("SELECT pg_stat_get_xact_tuples_returned('search_graph_1'::regclass)")
    )


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("postgresql://kim:{}@{}@127.0.0.1/site", "%40"),
        ("postgresql://kim:{}/site", "looks like"),
        ("mysql://kim:{}@127.0.0.1/site", "looks like"),
        ("host=127.0.0.1 password={}", "looks like"),
    ],
)
def test_a_faulty_url_is_refused_without_being_quoted(tmp_path, form, words):
    message, logged = refusal(tmp_path, form.replace("{}", "hunter2"))
    assert words in message
    assert "hunter2" not in logged


def test_what_the_server_refuses_is_named_and_the_password_is_not(tmp_path, postgres_server):
    server, password = postgres_server, postgres_server.password
    for url, words in (
        (server.url("absent"), 'database "absent" does not exist'),
        (server.url("bare").replace(password, f"{password}x"), "password authentication failed"),
        (f"{server.url('bare')}?password={password}x", "password authentication failed"),
        (server.new_database("template0"), "As a superuser, run CREATE EXTENSION vector"),
        (server.new_database("template0", "ENCODING 'SQL_ASCII'"), "ENCODING 'UTF8'"),
    ):
        message, logged = refusal(tmp_path, url)
        assert words in message
        assert password not in logged


def test_a_superuser_needs_no_preparation(tmp_path, postgres_server):
    url = postgres_server.new_database("template0").replace(f"ql://{OWNER}", "://postgres")
    described = Store(tmp_path, url).database.describe()
    assert "pgvector 0." in described
    assert postgres_server.password not in described


def test_a_store_outlasts_a_restart_of_the_server(store, postgres_server, postgres_url, tmp_path):
    with pytest.raises(Unavailable), store.database.write() as session:  # noqa: PT012
        encoders.adopt(session, "lost", "a")
        postgres_server.close()
    try:
        message, logged = refusal(tmp_path, postgres_url)
    finally:
        postgres_server.start()
    assert f"127.0.0.1:{postgres_server.port}" in message
    assert postgres_server.password not in logged
    with store.database.write() as session:
        assert encoders.current(session) is None


def test_a_frozen_writer_loses_its_turn_and_its_changes(store, postgres_url, tmp_path, monkeypatch):
    other = Store(tmp_path / "other", postgres_url)
    monkeypatch.setattr(postgres, "SILENT_WRITER_SECONDS", 0.3)
    with pytest.raises(Unavailable), store.database.write() as frozen:  # noqa: PT012
        encoders.adopt(frozen, "frozen", "a")
        monkeypatch.undo()
        with other.database.write() as session:
            assert encoders.current(session) is None


def test_a_writer_does_not_wait_for_ever(store, postgres_url, tmp_path, monkeypatch):
    other = Store(tmp_path / "other", postgres_url)
    monkeypatch.setattr(postgres, "LOCK_SECONDS", 0.05)
    with store.database.write() as first:
        encoders.adopt(first, "first", "a")
        with pytest.raises(Unavailable, match="busy"), other.database.write() as session:
            encoders.current(session)
    with other.database.write() as session:
        assert encoders.current(session).name == "first"


def test_shared_turns_overlap_each_other_and_no_other(store, postgres_url, tmp_path, monkeypatch):
    other = Store(tmp_path / "other", postgres_url)
    monkeypatch.setattr(postgres, "LOCK_SECONDS", 0.05)
    with store.database.write(shared=True) as first:
        encoders.current(first)
        with other.database.write(shared=True) as second:
            assert encoders.current(second) is None
        with pytest.raises(Unavailable, match="busy"), other.database.write() as second:
            encoders.current(second)
    with store.database.write() as first:
        encoders.current(first)
        with pytest.raises(Unavailable, match="busy"), other.database.write(shared=True) as second:
            encoders.current(second)


def test_cameras_that_store_their_first_sightings_at_once_all_succeed(
    site, store, postgres_url, tmp_path
):
    site.store = store
    for camera in "abc":
        add_recording(site, camera, [])
    together = threading.Barrier(3)

    def store_one(number):
        with Store(tmp_path / str(number), postgres_url).database.write(shared=True) as session:
            recording = session.get(Recording, number)
            sighting = Sighting(
                start_seconds=0, end_seconds=1, vector=look("ann", number), boxes=b""
            )
            together.wait(60)
            add_sightings(session, recording, 1, [sighting])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(store_one, (1, 2, 3)))
    with store.database.read() as session:
        assert sorted(nearest(session, store, look("ann"), Scope())) == [1, 2, 3]


def test_machines_that_start_together_make_the_tables_once(tmp_path, postgres_server):
    url = postgres_server.new_database("bare")
    with ThreadPoolExecutor() as pool:
        stores = list(pool.map(lambda name: Store(tmp_path / name, url), "abcd"))
    assert {store.database.revision() for store in stores} == {Store(tmp_path).database.revision()}


def test_the_servers_full_disk_is_told_from_other_failures(store):
    for code, is_full in (("disk_full", True), ("out_of_memory", False)):
        with pytest.raises(DBAPIError) as raised, store.database.write() as session:
            session.execute(text(f"DO $$ BEGIN RAISE {code}; END $$"))
        assert is_disk_full(raised.value) == is_full


def test_the_server_reads_every_float16_as_numpy_does(store):
    halves = np.arange(2**16, dtype="<u2").view("<f2")
    with store.database.read() as session:
        for part in np.array_split(halves[np.isfinite(halves)], 8):
            read = session.scalar(select(func.halfvec_of(part.tobytes())))
            assert np.array_equal(np.array(read.strip("[]").split(","), np.float32), part)


@pytest.mark.parametrize("uses_graph", [True, False])
def test_filtered_searches_give_full_results(filled, drawn, uses_graph, request):
    if uses_graph:
        request.getfixturevalue("walking")
    (queries, vectors), (camera, place) = drawn, np.divmod(np.arange(SIGHTINGS), 200)
    early = search.FIRST_HOUR + timedelta(seconds=60)
    for scope, among in (
        (Scope(), camera >= 0),
        (Scope(["3"]), camera == 3),
        (Scope(before=early), place < 4),
        (Scope(["3"], before=early), (camera == 3) & (place < 4)),
    ):
        recalls = []
        for query in queries:
            with filled.database.read() as session:
                before, found = rows_walked(session), nearest(session, filled, query, scope)
                if uses_graph or scope.before:
                    assert (rows_walked(session) > before) == uses_graph
            true = np.argsort(np.where(among, -vectors @ query, 9))[: min(TOP, among.sum())] + 1
            assert len(found) == len(true)
            assert among[np.array(found) - 1].all()
            recalls.append(np.isin(true, found).mean())
        assert np.mean(recalls) >= 0.98


def test_a_graph_search_follows_open_sightings_and_other_encoders(filled, drawn, walking):
    query, one = drawn[0][0], update(Sighting).filter_by(id=7)
    with filled.database.write() as session:
        session.execute(one.values(vector=query, is_open=True))
        assert nearest(session, filled, query, Scope())[0] == 7
        assert 7 not in nearest(session, filled, query, Scope(["3"]))
        session.execute(one.values(is_open=False))
        assert nearest(session, filled, query, Scope())[0] == 7
        for dimensions in (8, 5000):  # The second is too long for a graph.
            other = encoders.adopt(session, "other", str(dimensions))
            vector = np.ones(dimensions, np.float32) / dimensions**0.5
            session.execute(one.values(vector=vector, encoder_id=other.id))
            assert nearest(session, filled, vector, Scope(), 1) == [7]
        session.rollback()


def test_correcting_a_clock_leaves_the_graph_alone(filled):
    changed = text("SELECT pg_stat_get_xact_tuples_updated('search_vectors'::regclass)")
    with filled.database.write() as session:
        before = session.scalar(changed)
        retime(session, session.get(Recording, 1))
        assert session.scalar(changed) == before
