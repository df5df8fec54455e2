"""Copying every row from one database to another, of either kind."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy import Connection, Table, delete, func, insert, select, text
from sqlalchemy.orm import Session

from storage import graph_index
from storage.schema import Base

ROWS_AT_ONCE = 1000


def row_counts(session: Session) -> dict[str, int]:
    return {
        table.name: session.scalar(select(func.count()).select_from(table)) or 0
        for table in Base.metadata.sorted_tables
    }


def replace_rows(
    source: Session, target: Session, on_rows: Callable[[int], object] = lambda _: None
) -> None:
    """Give the target the source's rows in place of its own, all within its transaction."""
    reading, writing, tables = source.connection(), target.connection(), Base.metadata.sorted_tables
    with _loading(writing):
        for table in reversed(tables):
            writing.execute(delete(table))
        for table in tables:
            rows = select(table).order_by(*table.primary_key)
            found = reading.execute(rows.execution_options(yield_per=ROWS_AT_ONCE))
            for chunk in found.mappings().partitions():
                writing.execute(insert(table), [dict(row) for row in chunk])
                on_rows(len(chunk))
    skip_ids(target, last_ids(source))


def last_ids(session: Session) -> dict[str, int]:
    """Map tables to the greatest id that each has given out, though its row may be gone."""
    given: dict[str, int] = {}
    if _is_sqlite(session.connection()):
        given = dict(session.execute(text("SELECT name, seq FROM sqlite_sequence")).all())
    else:
        for table in _numbered():
            taken = text(f"SELECT last_value FROM {table.name}_id_seq WHERE is_called")
            given[table.name] = session.scalar(taken) or 0
    return {
        table.name: max(given.get(table.name, 0), session.scalar(func.max(table.c.id)) or 0)
        for table in _numbered()
    }


def skip_ids(session: Session, used: Mapping[str, int]) -> None:
    """Have new rows numbered above these ids. Numbering never goes back: no rollback undoes it."""
    own = last_ids(session)
    for table in _numbered():
        if not (last := max(own[table.name], used[table.name])):
            continue
        values = {"table": table.name, "last": last}
        if not _is_sqlite(session.connection()):
            session.execute(
                text("SELECT setval(pg_get_serial_sequence(:table, 'id'), :last)"), values
            )
        elif table.dialect_options["sqlite"]["autoincrement"]:
            session.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
            session.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)


def _numbered() -> list[Table]:
    return [t for t in Base.metadata.sorted_tables if t.autoincrement_column is not None]


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


@contextmanager
def _loading(connection: Connection) -> Iterator[None]:
    """No other transaction sees the audit log unguarded, and a rollback guards it again."""
    if _is_sqlite(connection):
        yield
        return
    connection.execute(text("ALTER TABLE events DISABLE TRIGGER events_refuse_change"))
    with graph_index.loading(connection):
        yield
    connection.execute(text("ALTER TABLE events ENABLE TRIGGER events_refuse_change"))
    connection.execute(text(f"ANALYZE search_vectors, {', '.join(Base.metadata.tables)}"))
