"""Sightings as pages and commands show them, and browsing them without a photo."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session, joinedload

from app.errors import NotFound, UserError
from app.services.site import Site
from app.services.wording import clock_time
from reid.colours import Colour
from storage.schema import Base, Camera, Link, Recording, Sighting
from storage.scope import Scope

LARGEST_ID = 2**63 - 1

WITH_PLACE = select(Sighting).options(joinedload(Sighting.recording), joinedload(Sighting.link))


@dataclass(frozen=True)
class Seen:
    sighting_id: int
    person_id: int
    camera: str
    start: datetime | None
    end: datetime | None
    """In the camera's zone. Both are None if the recording's start is unknown."""
    file: str
    start_seconds: float
    end_seconds: float
    is_monochrome: bool

    @classmethod
    def of(cls, sighting: Sighting) -> "Seen":
        recording = sighting.recording
        return Seen(
            sighting_id=sighting.id,
            person_id=sighting.link.person_id,
            camera=recording.camera.name,
            start=recording.time_at(sighting.start_seconds),
            end=recording.time_at(sighting.end_seconds),
            file=recording.file_name,
            start_seconds=round(sighting.start_seconds, 3),
            end_seconds=round(sighting.end_seconds, 3),
            is_monochrome=sighting.is_monochrome,
        )

    def describe_time(self) -> tuple[str, str]:
        """Return the day, and the times of day. Without a start, times count from the file's."""
        if self.start and self.end:
            return f"{self.start:%a %d %b %Y}", f"{self.start:%T} to {self.end:%T %Z}"
        span = f"{clock_time(self.start_seconds)} to {clock_time(self.end_seconds)}"
        return "Start time unknown", f"{span} in {self.file}"


Row = TypeVar("Row", bound=Base)


def fetch(session: Session, table: type[Row], id_: int, noun: str | None = None) -> Row:
    """Find a row whose id a user gave."""
    row = session.get(table, id_) if 0 < id_ <= LARGEST_ID else None
    if row is None:
        raise NotFound(f"There is no {noun or table.__name__.lower()} {id_}.")
    return row


def in_order(session: Session, which: ColumnElement[bool]) -> list[Seen]:
    """List sightings by their true time, and last those without one."""
    order = Sighting.starts_at.nulls_last(), Sighting.recording_id, Sighting.start_seconds
    return [*map(Seen.of, session.scalars(WITH_PLACE.where(which).order_by(*order, Sighting.id)))]


def look_up(site: Site, ids: Collection[int]) -> list[Seen]:
    with site.store.database.read() as session:
        return in_order(session, Sighting.id.in_(ids))


def people_of(site: Site, sighting_ids: Collection[int]) -> dict[int, int]:
    links = select(Link.sighting_id, Link.person_id).where(Link.sighting_id.in_(sighting_ids))
    with site.store.database.read() as session:
        return dict(session.execute(links).all())


def check_scope(session: Session, scope: Scope) -> None:
    if scope.after and scope.before and scope.after.timestamp() > scope.before.timestamp():
        raise UserError("The time range ends before it starts.")
    cameras = set(session.scalars(select(Camera.name)))
    if unknown := set(scope.cameras) - cameras:
        known = f"The cameras are: {', '.join(sorted(cameras))}." if cameras else ""
        raise UserError(f"There is no camera named {min(unknown)}. {known}".strip())


def browse(
    site: Site, scope: Scope, upper: Colour, lower: Colour, *, skip: int, count: int
) -> list[Seen]:
    """List from the start of the range, or else the latest first. Unknown times come last.

    No filter hides a sighting for something that is not known about it.
    """
    wanted: list[ColumnElement[bool]] = [
        or_(column.is_(None), column.bitwise_and(int(colours)) != 0)
        for column, colours in ((Sighting.upper_colours, upper), (Sighting.lower_colours, lower))
        if colours
    ]
    if scope.cameras:
        on_camera = Recording.camera.has(Camera.name.in_(scope.cameras))
        # The sum keeps the database on the index of times, which spares it a sort.
        wanted.append((Sighting.recording_id + 0).in_(select(Recording.id).where(on_camera)))
    start, ids = Sighting.starts_at, select(Sighting.id).where(*wanted).limit(skip + count)
    with site.store.database.read() as session:
        check_scope(session, scope)
        # Without the id, sightings that start at once could change places between pages.
        order = (start, Sighting.id) if scope.after else (start.desc(), Sighting.id.desc())
        found = [*session.scalars(ids.where(scope.during(session)).order_by(*order))]
        if len(found) < skip + count:
            found += session.scalars(ids.where(start.is_(None)).order_by(Sighting.id))
        page = found[skip : skip + count]
        seen = in_order(session, Sighting.id.in_(page))
    return sorted(seen, key=lambda each: page.index(each.sighting_id))
