"""Moving a site to another database, or its media to another place."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services.feed_states import is_running
from app.services.media_copies import Copied, Progress, copy_media
from app.services.site import Site
from storage import copying, jobs, media_home
from storage.columns import now
from storage.media import MediaStore
from storage.schema import Encoder, Event, Job, MediaHome
from storage.store import Store


def copy_database(
    site: Site, url: str, actor: str, on_progress: Callable[[int, int], object] = lambda *_: None
) -> dict[str, int]:
    """Copy every row or none, and count them by table. The site's own database is only read.

    `on_progress` hears how many more rows are done, and how many there are in all.
    """
    if url == site.settings.database_url:
        raise UserError("The settings already name this database. Copy first, and then set it.")
    database = site.store.database
    with database.read() as source, closing(Store(site.settings.data_dir, url)) as other:
        latest, counts = _latest_event_at_rest(source), copying.row_counts(source)
        if not _holds_anything(counts):
            raise UserError(f"There is nothing to copy: {database.describe()} is empty.")
        details = {"from": database.describe(), "to": other.database.describe()}
        with other.database.write() as target:
            if _holds_anything(copying.row_counts(target)):
                raise UserError(f"{details['to']} is not empty, so nothing was copied.")
            total = sum(counts.values())
            copying.replace_rows(source, target, lambda rows: on_progress(rows, total))
            target.add(Event(actor=actor, action="db-copy", details=details))
            with database.read() as present:
                if _latest_event_at_rest(present) != latest:
                    raise UserError(
                        "The site was used meanwhile, so nothing was copied. Stop Crosscam first."
                    )
    return counts


def move_media(site: Site, url: str, actor: str, progress: Progress = iter) -> Copied:
    """The database names the new place last, so a move that was cut off can be run again."""
    store, source = site.store, site.store.media
    with store.database.read() as session:
        latest = _latest_event_at_rest(session)
    is_home = Path(url).expanduser().resolve() == store.media_at(None).root.resolve()
    target = store.media_at(None if is_home else media_home.newly_marked(url, site.s3_access))
    try:
        if _is_same_place(source, target) or target.place.startswith(f"{source.place}/"):
            raise UserError(f"The media is at {source.place} already. Name a place outside that.")
        with store.keeping_files():
            copied = copy_media(store.database, source, target, progress)
            with store.database.write() as session:
                if _latest_event_at_rest(session) != latest:
                    raise UserError("The site was used meanwhile. Stop Crosscam, and move again.")
                media_home.settle(session, target.shared)
                details = {"from": source.place, "to": target.place}
                session.add(Event(actor=actor, action="media-move", details=details))
    except UserError:
        if target.shared:
            target.shared.remove_mark()
        raise
    return copied


def _is_same_place(source: MediaStore, target: MediaStore) -> bool:
    """One place may go by two names, and its owner is about to be told to delete the old one."""
    if target.shared:
        return source.stamp(target.shared.mark_name) is not None
    return source.folder is not None and source.folder.resolve() == target.root.resolve()


def _holds_anything(counts: dict[str, int]) -> bool:
    """Merely starting Crosscam notes its encoder, and where its media is."""
    noted = Encoder.__tablename__, MediaHome.__tablename__
    return any(count for table, count in counts.items() if table not in noted)


def _latest_event_at_rest(session: Session) -> int | None:
    """What a running site stored after the copy began would be left behind."""
    is_indexing = exists().where(Job.claim.is_not(None), Job.heartbeat_at > now() - jobs.LEASE)
    if session.scalar(select(is_indexing | exists().where(is_running()))):
        raise UserError(
            "Cameras or imports are running, so nothing was copied. Stop Crosscam first."
        )
    return session.scalar(select(func.max(Event.id)))
