"""Copying the files that a database's rows point at, from one media store to another."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.services import floor_plan
from storage.database import Database
from storage.media import TRANSFERS_AT_ONCE, MediaStore
from storage.schema import IS_LIVE, Crop, Export, Job, Recording, Segment, Watch

Progress = Callable[[list[str]], Iterable[str]]


@dataclass
class Copied:
    files: int
    missing: list[str]
    in_place: int
    """Files that were imported where they lie, and so are not the store's to copy."""
    erased_since: int = 0
    """How many people were erased after the backup, and may now be back."""


def media_keys(session: Session) -> set[str]:
    imported = select(Recording.media_key).where(~IS_LIVE)
    waiting = select(Job.media_key).where(Job.recording_id.is_(None), Job.status != "duplicate")
    stored = (select(table.media_key) for table in (Crop, Segment, Export))
    keys = {key for query in (imported, waiting, *stored) for key in session.scalars(query)}
    return keys.union(*session.scalars(select(Watch.picture_keys)))


def open_segment_keys(session: Session) -> set[str]:
    """These may not have left their camera's machine yet, and nothing is amiss then."""
    return set(session.scalars(select(Segment.media_key).where(Segment.sha256.is_(None))))


def copy_media(
    rows: Database, source: MediaStore, target: MediaStore, progress: Progress
) -> Copied:
    with rows.read() as session:
        keys, still_open = media_keys(session), open_segment_keys(session)
        sizes = select(Segment.media_key, Segment.size).where(Segment.sha256.is_not(None))
        whole_sizes = dict(session.execute(sizes).all()) if source.shared else {}
    own = sorted(filter(MediaStore.owns, keys))

    def copy(key: str) -> bool:
        try:
            with target.writing(key) as path:
                source.copy_to(key, path)
                # After an outage, the rest of a segment may still be on its camera's machine.
                return path.stat().st_size >= whole_sizes.get(key, 0)
        except FileNotFoundError:
            return False

    if source.stamp(floor_plan.KEY):
        copy(floor_plan.KEY)
    pool = ThreadPoolExecutor(TRANSFERS_AT_ONCE if source.shared or target.shared else 1)
    try:
        outcomes = zip(progress(own), pool.map(copy, own), strict=True)
        absent = [key for key, is_copied in outcomes if not is_copied]
    finally:
        pool.shutdown(cancel_futures=True)
    missing = [key for key in absent if key not in still_open]
    return Copied(len(own) - len(absent), missing, len(keys) - len(own))
