import sqlite3
from contextlib import closing

import pytest

from app.services import accounts, cases
from storage.scope import Scope
from storage.store import DATABASE_FILE
from tests.sample_store import FOLDER
from tests.stores import look


@pytest.mark.parametrize("dump", sorted(FOLDER.glob("*.sql")), ids=lambda path: path.stem)
def test_a_store_of_each_kept_schema_opens_whole(site, dump):
    site.settings.data_dir.mkdir()
    with closing(sqlite3.connect(site.settings.data_dir / DATABASE_FILE)) as database:
        database.executescript(dump.read_text())
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        before = {}
        for (table,) in set(tables) - {("alembic_version",), ("sqlite_sequence",)}:
            rows = database.execute(f"SELECT * FROM {table}")
            columns = ", ".join(f'"{column[0]}"' for column in rows.description)
            before[f"SELECT {columns} FROM {table}"] = set(rows)
        assert accounts.checked(site, "admin", "a long password")
        assert {query: set(database.execute(query)) for query in before} == before
    times = [entry.seen.start.isoformat() for entry in cases.open_case(site, 1).entries]
    assert times == ["2026-01-31T13:00:30+01:00", "2026-01-31T14:00:00+01:00"]
    with site.store.database.read() as session:
        nearest = site.store.index.nearest(session, look("ann"), Scope(), 2)
    assert sorted(sighting.id for sighting, _ in nearest) == [1, 3]
