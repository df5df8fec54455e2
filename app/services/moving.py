"""Moving a site to another database. Its media stay where they are."""

from collections.abc import Callable
from contextlib import closing

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services.feed_states import is_running
from app.services.site import Site
from storage import copying, jobs
from storage.columns import now
from storage.schema import Encoder, Event, Job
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


def _holds_anything(counts: dict[str, int]) -> bool:
    """Merely starting Crosscam notes its encoder."""
    return any(count for table, count in counts.items() if table != Encoder.__tablename__)


def _latest_event_at_rest(session: Session) -> int | None:
    """What a running site stored after the copy began would be left behind."""
    is_indexing = exists().where(Job.claim.is_not(None), Job.heartbeat_at > now() - jobs.LEASE)
    if session.scalar(select(is_indexing | exists().where(is_running()))):
        raise UserError(
            "Cameras or imports are running, so nothing was copied. Stop Crosscam first."
        )
    return session.scalar(select(func.max(Event.id)))
