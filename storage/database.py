"""Opening the database, bringing it up to date, and its transactions."""

import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, SQLAlchemyError
from sqlalchemy.orm import Session

from storage import postgres
from storage.errors import StoreError, is_disk_full

MIGRATIONS = Path(__file__).parent / "migrations"
BUSY_TIMEOUT_SECONDS = 60
_SECOND_AT_SIGN = re.compile(r"postgres[^:]*://[^:/]*:[^@]*@.*@")


class Database:
    def __init__(self, url: str | URL, migration_lock: Path) -> None:
        url = _checked(url)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        # Errors would otherwise quote their values, and a camera's address holds its password.
        options = {"hide_parameters": True, "max_overflow": -1}
        try:
            if self.is_sqlite:
                self.engine = create_engine(url, **options)
                event.listen(self.engine, "connect", _configure_sqlite)
                event.listen(self.engine, "begin", _begin_sqlite)
                self._writer: Engine = self.engine.execution_options(will_write=True)
            else:
                self.engine = postgres.engine_for(url, **options)
                self._writer = postgres.writer_of(self.engine)
            with FileLock(migration_lock):
                self._migrate()
        except (SQLAlchemyError, sqlite3.Error, ImportError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            cause = "the disk is full." if is_disk_full(error) else cause
            raise StoreError(f"The database cannot be opened: {cause}") from error
        self._sharer = self._writer.execution_options(shares_turn=True)
        # Waiting in the database could starve a SQLite writer, and uses up a server's connections.
        self._queue = threading.RLock()

    def describe(self) -> str:
        """Say where it is, without any password."""
        return str(self.engine.url) if self.is_sqlite else postgres.describe(self.engine)

    def read(self) -> Session:
        """Open a session that sees one snapshot and blocks nobody."""
        return Session(self.engine)

    @contextmanager
    def write(self, *, shared: bool = False) -> Iterator[Session]:
        """Open a transaction that commits on a clean exit. A site has one at a time.

        On PostgreSQL, shared ones may overlap each other, though no other kind. They must change
        only rows of their own, and their ids can commit out of order.
        """
        engine = self._sharer if shared else self._writer
        with self._queue, Session(engine, expire_on_commit=False) as session, session.begin():
            yield session

    def forget_old_pages(self) -> None:
        """Empty SQLite's write-ahead log, which still holds copies of deleted rows."""
        if self.is_sqlite:
            with closing(self.engine.raw_connection()) as connection:
                connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def revision(self) -> str | None:
        with self.engine.connect() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return None
            revision: str | None = connection.scalar(
                text("SELECT version_num FROM alembic_version")
            )
            return revision

    def _migrate(self) -> None:
        known = sorted(path.name.split("_")[0] for path in MIGRATIONS.glob("versions/0*.py"))
        revision = self.revision()
        if revision == known[-1]:
            return
        if revision is not None and revision not in known:
            raise StoreError("This store was written by a newer Crosscam. Upgrade to open it.")
        from alembic import command
        from alembic.config import Config

        # Another machine may get the writers' turn first. Alembic then finds nothing left to do.
        with self._writer.begin() as connection:
            if not self.is_sqlite:
                postgres.prepare(connection)
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")


def _checked(url: str | URL) -> URL:
    """The messages leave the URL out, because any part of a faulty one may be its password."""
    if isinstance(url, str) and _SECOND_AT_SIGN.match(url):
        raise StoreError("In the database URL, write any @ but the one before the host as %40.")
    try:
        if (url := make_url(url)).get_backend_name() in ("sqlite", "postgresql", "postgres"):
            return url
    except (ArgumentError, ValueError):
        pass
    raise StoreError(
        "A database URL looks like postgresql://user:password@host:5432/name or sqlite:///file."
    )


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `_begin_sqlite` starts transactions instead.
    connection.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_SECONDS * 1000}")
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("PRAGMA foreign_keys = ON")


def _begin_sqlite(connection: Connection) -> None:
    # A reader that turns writer fails at once if another wrote first, so writers queue up front.
    will_write = connection.get_execution_options().get("will_write")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if will_write else "BEGIN")
