"""Copying a store while it is in use, and putting a copy back."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path, PurePosixPath

from sqlalchemy import delete, exists, func, insert, select, update
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services import accounts, audit, outages
from app.services.deleting import empty_discards
from app.services.media_copies import Copied, Progress, copy_media, media_keys, open_segment_keys
from app.services.site import Site
from app.services.wording import count_of
from storage import copying, media_home
from storage.columns import now
from storage.errors import StoreError, Unavailable
from storage.media import MediaStore
from storage.schema import (
    Account,
    Camera,
    Credential,
    Discard,
    Encoder,
    Event,
    Feed,
    Job,
    Watch,
)
from storage.store import DATABASE_FILE, Store, sqlite_url

UNFINISHED = "unfinished.db"
ID_MARGIN = 10_000
"""Running processes may take a few more ids before the restored rows replace theirs."""


def back_up(site: Site, folder: Path, actor: str, progress: Progress = iter) -> Copied:
    """The database gets its name last, so a backup that was cut off cannot pass for a whole one."""
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty.")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    audit.record(site, actor, "backup", to=str(folder.absolute()))
    with site.store.keeping_files():
        _save_database(site.store, folder / UNFINISHED)
        with closing(Store(folder, sqlite_url(folder / UNFINISHED))) as copy:
            copied = copy_media(copy.database, site.store.media, copy.media, progress)
            with copy.database.write() as session:
                media_home.settle(session, None)
    (folder / UNFINISHED).replace(folder / DATABASE_FILE)
    return copied


def restore(
    site: Site, folder: Path, actor: str, *, replace: bool, progress: Progress = iter
) -> Copied:
    """Files go first and the database changes in one step, so running processes can carry on."""
    if not (folder / DATABASE_FILE).is_file():
        raise UserError(f"{folder} is not a finished backup: it has no {DATABASE_FILE}.")
    try:
        store = site.store
    except Unavailable:
        raise
    except StoreError as error:
        raise UserError(f"{error}\nRestore into an empty data folder instead.") from error
    if folder.resolve() == site.settings.data_dir.resolve():
        raise UserError("This is the data folder itself.")
    with store.database.read() as session:
        is_used = any(session.scalar(select(exists(t.id))) for t in (Camera, Job, Account, Watch))
    if is_used and not replace:
        raise UserError("The store is not empty. To delete what it holds, add --replace.")
    empty_discards(site)
    with store.keeping_files(), tempfile.TemporaryDirectory(dir=site.settings.data_dir) as scratch:
        _copy_database(folder / DATABASE_FILE, Path(scratch, DATABASE_FILE), is_at_rest=True)
        with closing(Store(Path(scratch))) as incoming:
            source = MediaStore(folder / "media")
            if is_used:
                _refuse_if_incomplete(incoming, source)
            copied = copy_media(incoming.database, source, store.media, progress)
            with store.database.read() as old, incoming.database.write() as new:
                copied.erased_since = _carry_over_log(old, new)
                _carry_over(old, new)
                media_home.settle(new, store.media.shared)
                new.add(
                    Event(actor=actor, action="restore", details={"from": str(folder.absolute())})
                )
        _load_database(Path(scratch, DATABASE_FILE), store)
    empty_discards(site)
    with store.database.read() as session:
        store.index.forget_deleted(session)
    return copied


def _save_database(store: Store, file: Path) -> None:
    """Whichever database a store uses, its backup is a SQLite file."""
    if store.database.is_sqlite:
        _copy_database(Path(store.database.engine.url.database or ""), file)
        return
    with (
        closing(Store(file.parent, sqlite_url(file))) as copy,
        store.database.read() as source,
        copy.database.write() as target,
    ):
        copying.replace_rows(source, target)


def _load_database(file: Path, store: Store) -> None:
    if store.database.is_sqlite:
        _copy_database(file, Path(store.database.engine.url.database or ""))
        return
    with (
        closing(Store(file.parent, sqlite_url(file))) as copy,
        copy.database.read() as source,
        store.database.write() as target,
    ):
        copying.replace_rows(source, target)


def _copy_database(source: Path, target: Path, *, is_at_rest: bool = False) -> None:
    # Only a file that is declared unchanging can be read from a read-only disk.
    is_fixed = is_at_rest and not Path(f"{source}-wal").exists()
    address = f"{source.absolute().as_uri()}?immutable={is_fixed:d}"
    try:
        with (
            closing(sqlite3.connect(address, uri=True)) as one,
            closing(sqlite3.connect(target)) as other,
        ):
            one.backup(other)
    except sqlite3.Error as error:
        raise UserError(f"{source} cannot be copied to {target}: {error}.") from error


def _refuse_if_incomplete(rows: Store, media: MediaStore) -> None:
    with rows.database.read() as session:
        keys = filter(MediaStore.owns, media_keys(session) - open_segment_keys(session))
    if missing := [key for key in keys if media.stamp(key) is None]:
        raise UserError(
            f"The backup lacks {count_of(len(missing), 'file')}, such as {min(missing)}, so it "
            "replaces nothing. It can still be restored into an empty data folder."
        )


def _carry_over_log(old: Session, new: Session) -> int:
    """Return how many erasures the backup does not know of."""
    columns = Event.created_at, Event.actor, Event.action
    known = set(new.execute(select(*columns)).all())
    events = old.execute(select(*columns, Event.details).order_by(Event.id))
    if later := [row._asdict() for row in events if row[:3] not in known]:
        new.execute(insert(Event), later)
    return sum(event["action"] == "erase" for event in later)


def _carry_over(old: Session, new: Session) -> None:
    """Keep the accounts and the ids that were used, and have every process let go of the rest."""
    ours, theirs = copying.last_ids(old), copying.last_ids(new)
    copying.skip_ids(new, {name: max(ours[name], theirs[name]) + ID_MARGIN for name in ours})
    turn = old.scalar(select(func.max(Encoder.turn))) or 0
    new.execute(update(Encoder).values(turn=Encoder.turn + turn + 1))
    new.execute(update(Job).values(claim=None))
    for feed in new.scalars(select(Feed).filter_by(is_paused=False)):
        outages.begin(new, feed.camera_id, feed.heartbeat_at or now(), outages.NOT_RUNNING)
        feed.claim = None
    # Whoever was removed, logged out or had a token revoked since must not get back in.
    new.execute(delete(Credential))
    for table in (Account, Credential) if accounts.any_exist(old) else ():
        new.execute(delete(table))
        if rows := [row._asdict() for row in old.execute(select(table.__table__))]:
            new.execute(insert(table), rows)
    new.execute(delete(Discard))
    unused = media_keys(old).union(old.scalars(select(Discard.media_key)))
    kept = {str(part) for key in media_keys(new) for part in (key, *PurePosixPath(key).parents)}
    new.add_all(Discard(media_key=key) for key in unused - kept)
