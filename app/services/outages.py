"""When a live camera gave no pictures, and why."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.services.site import Site
from storage.schema import Outage

PAUSED, NEW, NOT_RUNNING = "it is paused", "it is connecting", "Crosscam is not running"
LISTED = 20


def current(session: Session, camera_id: int) -> Outage | None:
    return session.scalar(select(Outage).filter_by(camera_id=camera_id, ended_at=None))


def begin(session: Session, camera_id: int, moment: datetime, cause: str) -> None:
    """A new cause ends the outage before it."""
    if (outage := current(session, camera_id)) is None or outage.cause != cause:
        end(session, camera_id, moment)
        session.add(Outage(camera_id=camera_id, started_at=moment, cause=cause))


def end(session: Session, camera_id: int, moment: datetime) -> None:
    if outage := current(session, camera_id):
        outage.ended_at = max(moment, outage.started_at)


def latest(site: Site, camera_id: int) -> Sequence[Outage]:
    own = select(Outage).filter_by(camera_id=camera_id).order_by(Outage.id.desc())
    with site.store.database.read() as session:
        return session.scalars(own.limit(LISTED)).all()
