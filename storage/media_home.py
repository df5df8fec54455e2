"""Which place holds a site's media. The database says, so that all its machines must agree."""

import re
import uuid

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from storage.database import Database
from storage.errors import StoreError
from storage.schema import Crop, Export, Job, MediaHome, Segment, Watch
from storage.shared_media import S3Access, SharedMedia

FILES_TRIED = 3
MARK = re.compile("crosscam-[0-9a-f]{32}")


def find(database: Database, url: str | None, access: S3Access) -> SharedMedia | None:
    """Only a site's first use of shared media contacts it, so an outage stops no start."""
    with database.read() as session:
        home = session.scalar(select(MediaHome))
    if url is None:
        if home:
            raise StoreError(f"This site's media is at {home.place}. Set media_url to reach it.")
        return None
    return SharedMedia(url, access, home.mark) if home else _adopt(database, url, access)


def newly_marked(url: str, access: S3Access) -> SharedMedia:
    shared = SharedMedia(url, access, uuid.uuid4().hex)
    shared.leave_mark()
    return shared


def settle(session: Session, shared: SharedMedia | None) -> None:
    """Make this the site's place. None stands for the data folder."""
    session.execute(delete(MediaHome))
    if shared:
        session.add(MediaHome(mark=shared.mark, place=shared.place))


def _adopt(database: Database, url: str, access: S3Access) -> SharedMedia:
    """Machines that start together take turns, so that they agree on one mark."""
    with database.write() as session:
        if rival := session.scalar(select(MediaHome)):
            return SharedMedia(url, access, rival.mark)
        shared = newly_marked(url, access)
        if problem := _why_not_its_own(shared, _latest_keys(session)):
            shared.remove_mark()
            raise StoreError(problem)
        settle(session, shared)
        return shared


def _why_not_its_own(shared: SharedMedia, keys: list[str]) -> str | None:
    """Two sites in one place would overwrite and delete each other's files."""
    if any(_holds(shared, key) for key in keys):
        return None
    if keys:
        return (
            f"This site's media is not at {shared.place}. "
            f"Leave media_url unset, and run `crosscam media move {shared.place}` first."
        )
    if marks := sorted(filter(MARK.fullmatch, shared.names_below("") - {shared.mark_name})):
        return (
            f"{shared.place} holds the media of a site with another database. Check database_url. "
            f"If that site is gone, delete its file {marks[0]} there."
        )
    return None


def _latest_keys(session: Session) -> list[str]:
    stored = [select(table.media_key).order_by(table.id.desc()) for table in (Crop, Export)]
    stored.append(select(Segment.media_key).order_by(Segment.recording_id.desc()))
    uploaded = select(Job.media_key).where(~Job.media_key.startswith("file:"))
    stored.append(uploaded.where(Job.status != "duplicate").order_by(Job.id.desc()))
    keys = [key for query in stored for key in session.scalars(query.limit(FILES_TRIED))]
    return keys + (session.scalar(select(Watch.picture_keys).order_by(Watch.id.desc())) or [])


def _holds(shared: SharedMedia, key: str) -> bool:
    try:
        shared.size(key)
    except FileNotFoundError:
        return False
    return True
