"""The log of who did what. The database refuses to change or delete its rows."""

import json
from collections.abc import Sequence

from sqlalchemy import select

from app.services.site import Site
from storage.schema import Event


def record(site: Site, actor: str, action: str, **details: object) -> None:
    """For what changes nothing else. A change adds its event in its own transaction."""
    with site.store.database.write() as session:
        session.add(Event(actor=actor, action=action, details=details))


def events(
    site: Site, *, actor: str = "", action: str = "", before: int | None = None, limit: int
) -> Sequence[Event]:
    """List the newest first. The filters match any part."""
    wanted = [
        column.icontains(part.strip(), autoescape=True)
        for column, part in ((Event.actor, actor), (Event.action, action))
    ]
    found = select(Event).where(*wanted, *([Event.id < before] if before else []))
    with site.store.database.read() as session:
        return session.scalars(found.order_by(Event.id.desc()).limit(limit)).all()


def describe(event: Event) -> str:
    stated = ((name, value) for name, value in event.details.items() if value not in (None, []))
    return ", ".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in stated)
