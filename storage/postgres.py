"""Connecting to PostgreSQL, what its server must offer, and locks that hold across machines."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, select, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError, OperationalError

from storage.errors import StoreError, Unavailable

OLDEST_SERVER, OLDEST_PGVECTOR = (14,), (0, 8)
WRITING_LOCK, FILES_LOCK = (int.from_bytes(name) for name in (b"crosscaw", b"crosscaf"))
LOCK_SECONDS = 60
SILENT_WRITER_SECONDS = 30
"""The server then ends its transaction, so that a frozen machine cannot stop the site."""
_LOCK_NOT_AVAILABLE = "55P03"

# By default, either side takes hours to notice that the other's machine is gone.
_CLIENT_DEFAULTS = {
    "application_name": "crosscam",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
_SESSION = (
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4; "
    "SET jit = off"
)


def engine_for(url: URL, **options: Any) -> Engine:
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query={**_CLIENT_DEFAULTS, **url.query}),
        isolation_level="REPEATABLE READ",
        pool_pre_ping=True,
        client_encoding="utf8",
        use_native_hstore=False,
        # A plan made without the values could not use a graph, which is one encoder's.
        connect_args={"prepare_threshold": None},
        **options,
    )
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    event.listen(engine, "handle_error", partial(_explain, without_secrets(url)))
    return engine


def writer_of(engine: Engine) -> Engine:
    """A snapshot would date from before the wait for the lock, and miss the last writer's rows."""
    return engine.execution_options(will_write=True, isolation_level="READ COMMITTED")


def without_secrets(url: URL) -> str:
    return str(URL.create("postgresql", url.username, None, url.host, url.port, url.database))


def set_for_transaction(connection: Connection, settings: Mapping[str, object]) -> None:
    changes = (func.set_config(name, str(value), True) for name, value in settings.items())
    connection.execute(select(*changes))


def prepare(connection: Connection) -> None:
    """Check the server before the tables are made, and turn pgvector on."""
    if (connection.dialect.server_version_info or ()) < OLDEST_SERVER:
        raise StoreError(f"PostgreSQL must be version {OLDEST_SERVER[0]} or later.")
    if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
        raise StoreError(f"The database's encoding is {encoding}. Create it with ENCODING 'UTF8'.")
    if not connection.scalar(
        text("SELECT true FROM pg_available_extensions WHERE name = 'vector'")
    ):
        raise StoreError("The PostgreSQL server lacks the pgvector extension. Install it there.")
    try:
        connection.execute(text("CREATE EXTENSION IF NOT EXISTS vector"))
    except DBAPIError as error:
        raise StoreError(
            f"pgvector cannot be turned on: {_first_line(error.orig)}. "
            "As a superuser, run CREATE EXTENSION vector in this database."
        ) from error
    version = _pgvector_version(connection)
    if tuple(map(int, version.split("."))) < OLDEST_PGVECTOR:
        raise StoreError(
            f"pgvector is version {version}, and must be {'.'.join(map(str, OLDEST_PGVECTOR))} or "
            "later. Upgrade it, and run ALTER EXTENSION vector UPDATE in this database."
        )


def describe(engine: Engine) -> str:
    with engine.connect() as connection:
        server = connection.scalar(text("SHOW server_version")).split()[0]
        versions = f"PostgreSQL {server}, pgvector {_pgvector_version(connection)}"
    return f"{without_secrets(engine.url)} ({versions})"


@contextmanager
def holding(engine: Engine, lock: int, seconds: float | None) -> Iterator[None]:
    """Hold a lock for as long as need be. Raise TimeoutError if it does not come free in time."""
    with engine.execution_options(isolation_level="READ COMMITTED").begin() as connection:
        wait = round(1000 * (seconds or 0))
        set_for_transaction(
            connection, {"lock_timeout": wait, "idle_in_transaction_session_timeout": 0}
        )
        try:
            connection.execute(select(func.pg_advisory_xact_lock(lock)))
        except Unavailable as error:
            if getattr(error.__cause__, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
                raise TimeoutError from error
            raise
        yield


def _pgvector_version(connection: Connection) -> str:
    return str(
        connection.scalar(text("SELECT extversion FROM pg_extension WHERE extname='vector'"))
    )


def _configure(connection: Any, _record: object) -> None:
    from psycopg.types.numeric import FloatLoader

    connection.adapters.register_loader("numeric", FloatLoader)  # Or a sum would be a Decimal.
    connection.execute(_SESSION)
    connection.commit()


def _begin(connection: Connection) -> None:
    """Writers take turns, as in SQLite: what one has read stays true, and ids commit in order."""
    if (options := connection.get_execution_options()).get("will_write"):
        kind = "_shared" if options.get("shares_turn") else ""
        connection.exec_driver_sql(
            f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{SILENT_WRITER_SECONDS}s'; "
            f"SELECT pg_advisory_xact_lock{kind}({WRITING_LOCK})"
        )


def _explain(name: str, context: ExceptionContext) -> Unavailable | None:
    error, wrapped = context.original_exception, context.sqlalchemy_exception
    if context.is_pre_ping or wrapped is None:
        return None
    if getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
        return Unavailable(f"The database {name} is busy: another process keeps it locked.")
    if context.is_disconnect or (
        context.connection is None and isinstance(wrapped, OperationalError)
    ):
        return Unavailable(f"The database {name} cannot be reached: {_first_line(error)}.")
    return None


def _first_line(error: object) -> str:
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")
