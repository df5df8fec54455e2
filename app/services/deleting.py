"""Deleting sightings whole: rows first, and then the files that those listed."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.orm import Session

from app.services.site import Site
from app.services.wording import count_of
from storage.errors import MediaUnavailable
from storage.schema import Crop, Discard, Encoder, Link, Person, Sighting, Subject, Verdict

BATCH = 500


def delete_sightings(session: Session, sighting_ids: Sequence[int]) -> None:
    for first in range(0, len(sighting_ids), BATCH):
        ids = sighting_ids[first : first + BATCH]
        keys = session.scalars(select(Crop.media_key).where(Crop.sighting_id.in_(ids)))
        session.add_all([Discard(media_key=key) for key in keys])
        people = session.scalars(select(Link.person_id).where(Link.sighting_id.in_(ids))).all()
        session.execute(delete(Verdict).where(Verdict.sighting_id.in_(ids)))
        session.execute(
            update(Subject).where(Subject.sighting_id.in_(ids)).values(sighting_id=None)
        )
        session.execute(delete(Sighting).where(Sighting.id.in_(ids)))
        is_empty = ~exists().where(Link.person_id == Person.id)
        session.execute(delete(Person).where(Person.id.in_(people), is_empty))
        session.execute(update(Encoder).values(deletions=Encoder.deletions + 1))


def empty_discards(site: Site) -> None:
    """What a backup is still copying, or what cannot be deleted, waits for the next call."""
    with suppress(TimeoutError), site.store.keeping_files(seconds=1):
        with site.store.database.read() as session:
            discards = session.execute(select(Discard.id, Discard.media_key)).all()
        for first in range(0, len(discards), BATCH):
            done = []
            for id_, key in discards[first : first + BATCH]:
                with suppress(OSError, MediaUnavailable):
                    site.store.media.delete(key)
                    done.append(id_)
            if done:
                with site.store.database.write() as session:
                    session.execute(delete(Discard).where(Discard.id.in_(done)))


def waiting_files(site: Site) -> list[str]:
    """Say, in a sentence if need be, that files whose rows are gone are still there."""
    with site.store.database.read() as session:
        count = session.scalar(select(func.count(Discard.id))) or 0
    text = f"Still to delete, which a worker does as soon as it can: {count_of(count, 'file')}."
    return [text] * bool(count)
