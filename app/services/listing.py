"""Rows by their ids, one at a time or page by page."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from sqlalchemy import ColumnElement, and_, func, select, true

from app.errors import NotFound
from app.services import alerts, cameras
from app.services.sightings import Row, Seen, fetch
from app.services.site import Site
from reid.colours import Colour
from storage.schema import Alert, AlertState, Camera, Case, Job, Link, Sighting, Watch
from storage.scope import Scope

Numbered = TypeVar("Numbered", Job, Watch, Case)


@dataclass(frozen=True)
class PersonSummary:
    id: int
    sighting_count: int
    first_seen: datetime | None
    last_seen: datetime | None


def one(site: Site, table: type[Row], id_: int, noun: str | None = None) -> Row:
    with site.store.database.read() as session:
        return fetch(session, table, id_, noun)


def camera_named(site: Site, name: str) -> Camera:
    with site.store.database.read() as session:
        return cameras.named(session, name)


def seen(site: Site, sighting_id: int) -> Seen:
    with site.store.database.read() as session:
        return Seen.of(fetch(session, Sighting, sighting_id))


def newest(
    site: Site, table: type[Numbered], before: int | None, count: int, **wanted: object
) -> Sequence[Numbered]:
    rows = select(table).where(_matching(table, before, **wanted)).order_by(table.id.desc())
    with site.store.database.read() as session:
        return session.scalars(rows.limit(count)).all()


def browsed(scope: Scope, upper: Colour, lower: Colour) -> dict[str, object]:
    """Give the filters as the audit log keeps them."""
    after, before = (moment and str(moment) for moment in (scope.after, scope.before))
    looks = {"cameras": [*scope.cameras], "upper": upper.name, "lower": lower.name}
    return {**looks, "after": after, "before": before}


def people(site: Site, before: int | None, count: int) -> list[PersonSummary]:
    times = func.min(Sighting.starts_at), func.max(Sighting.ends_at)
    rows = select(Link.person_id, func.count(), *times).join_from(Link, Sighting)
    rows = rows.where(Link.person_id < before) if before else rows
    rows = rows.group_by(Link.person_id).order_by(Link.person_id.desc()).limit(count)

    def moment(unix_time: float | None) -> datetime | None:
        zone = site.settings.time_zone
        return None if unix_time is None else datetime.fromtimestamp(unix_time, zone)

    with site.store.database.read() as session:
        return [
            PersonSummary(id_, sightings, moment(first), moment(last))
            for id_, sightings, first, last in session.execute(rows)
        ]


def alert(site: Site, alert_id: int) -> alerts.Raised:
    if not (found := alerts.listed(site, Alert.id == alert_id)):
        raise NotFound(f"There is no alert {alert_id}.")
    return found[0]


def alerts_before(
    site: Site, before: int | None, count: int, watch_id: int | None, state: AlertState | None
) -> list[alerts.Raised]:
    return alerts.listed(site, _matching(Alert, before, watch_id=watch_id, state=state), count)


def alerts_after(site: Site, after: int, count: int) -> list[alerts.Raised]:
    """List the oldest first."""
    following = select(Alert.id).where(Alert.id > after).order_by(Alert.id).limit(count)
    return alerts.listed(site, Alert.id.in_(following))[::-1]


def newest_alert_id(site: Site) -> int:
    with site.store.database.read() as session:
        return session.scalar(select(func.max(Alert.id))) or 0


def _matching(
    table: type[Numbered] | type[Alert], before: int | None, **wanted: object
) -> ColumnElement[bool]:
    """None sets no condition."""
    equal = [getattr(table, name) == value for name, value in wanted.items() if value is not None]
    return and_(table.id < before if before else true(), *equal)
