"""Opening the database, bringing it up to date, and its transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event, inspect, text
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session, sessionmaker

from storage.errors import StoreError

MIGRATIONS = Path(__file__).parent / "migrations"
BUSY_TIMEOUT_SECONDS = 60


class Database:
    def __init__(self, url: str | URL, migration_lock: Path) -> None:
        try:
            # Errors would otherwise quote their values, and a camera's address holds its password.
            self.engine = create_engine(url, hide_parameters=True, max_overflow=-1)
            if self.engine.dialect.name == "sqlite":
                event.listen(self.engine, "connect", _configure_sqlite)
                event.listen(self.engine, "begin", _begin_sqlite)
            self._writer = self.engine.execution_options(will_write=True)
            with FileLock(migration_lock):
                self._migrate()
        except (SQLAlchemyError, sqlite3.Error, ImportError) as error:
            cause = getattr(error, "orig", error)
            raise StoreError(f"The database cannot be opened: {cause}") from error
        self._write_sessions = sessionmaker(self._writer, expire_on_commit=False)
        # SQLite makes rival writers sleep and try again, which can starve one. A lock wakes them.
        is_sqlite = self.engine.dialect.name == "sqlite"
        self._queue = threading.RLock() if is_sqlite else nullcontext()

    def read(self) -> Session:
        """Open a session that sees one snapshot and blocks nobody."""
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open a transaction that commits on a clean exit."""
        with self._queue, self._write_sessions.begin() as session:
            yield session

    def forget_old_pages(self) -> None:
        """Empty SQLite's write-ahead log, which still holds copies of deleted rows."""
        if self.engine.dialect.name == "sqlite":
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

        with self._writer.begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")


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
