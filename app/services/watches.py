"""Standing queries on the live cameras."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services import alerts, evidence, saved_searches
from app.services.decisions import members_of
from app.services.pictures import as_jpeg, sized, stored_picture
from app.services.search import Query, comparable
from app.services.sightings import fetch
from app.services.site import Site
from app.services.wording import checked_text
from reid.crops import Pixels
from reid.errors import UnreadablePhoto
from storage import encoders
from storage.columns import now
from storage.errors import MediaUnavailable
from storage.schema import Event, Sensitivity, Sighting, Watch
from tracker.crop_choice import MAX_CROP_HEIGHT

LONGEST_NAME, LONGEST_REASON = 200, 2000
DEFAULT_HOURS, LONGEST_HOURS = 12, 24 * 366
MOST_ACTIVE, MOST_EXAMPLES, LISTED = 200, 8, 250


@dataclass(frozen=True)
class Terms:
    name: str
    reason: str = ""
    sensitivity: Sensitivity = Sensitivity.normal
    hours: float = DEFAULT_HOURS


def from_photos(site: Site, crops: Sequence[Pixels], terms: Terms, actor: str) -> tuple[int, int]:
    """Return the watch's id, and how many alerts the last hour gave. So do the others."""
    return _make(site, Query.of_photos(site, crops), crops, terms, actor)


def from_search(
    site: Site, search_id: int, photo: Pixels | None, terms: Terms, actor: str
) -> tuple[int, int]:
    query = saved_searches.reopen(site, search_id).query
    return _make(site, query, [] if photo is None else [photo], terms, actor)


def from_person(site: Site, sighting_id: int, terms: Terms, actor: str) -> tuple[int, int]:
    """Watch for whoever a sighting shows, as it and their most typical others show them."""
    with site.store.database.read() as session:
        members = members_of(session, fetch(session, Sighting, sighting_id).link.person_id)
    examples = list(dict.fromkeys([sighting_id, *members]))[:MOST_EXAMPLES]
    return _make(site, Query(None, confirmed=examples), [], terms, actor)


def end(site: Site, watch_id: int, actor: str) -> None:
    with site.store.database.write() as session:
        watch = fetch(session, Watch, watch_id)
        watch.ends_at = min(watch.ends_at, now())
        session.add(Event(actor=actor, action="watch-end", details={"watch": watch_id}))


def latest(site: Site) -> Sequence[Watch]:
    """List the active first."""
    ordered = select(Watch).order_by(Watch.ends_at <= now(), Watch.id.desc())
    with site.store.database.read() as session:
        return session.scalars(ordered.limit(LISTED)).all()


def picture(site: Site, watch_id: int) -> bytes:
    with site.store.database.read() as session:
        keys = fetch(session, Watch, watch_id).picture_keys
    with suppress(IndexError, FileNotFoundError):
        return site.store.media.read(keys[0])
    raise UserError(f"Watch {watch_id} has no picture.")


def active(site: Site) -> Sequence[Watch]:
    """After a change of encoder, a watch is made again from its pictures, or else it ends."""
    sha256 = site.claim_encoder().sha256
    with site.store.database.read() as session:
        encoder_id, watches = encoders.require(session, sha256).id, _active(session)
    for stale in [watch for watch in watches if watch.encoder_id != encoder_id]:
        crops = []
        try:
            for key in stale.picture_keys:
                with suppress(UnreadablePhoto):
                    crops.append(stored_picture(site.store.media, key))
        except MediaUnavailable:  # It waits for its pictures, and the cameras go on.
            continue
        vector = Query.of_photos(site, crops).vector if crops else None
        with site.store.database.write() as session:
            watch = session.get_one(Watch, stale.id)
            if vector is not None:
                watch.vector, watch.encoder_id = vector, encoder_id
            else:
                watch.ends_at = now()
                watch.reason += "\nIt ended when the encoder changed, for want of a picture."
    return [watch for watch in watches if watch.encoder_id == encoder_id]


def _active(session: Session) -> Sequence[Watch]:
    return session.scalars(select(Watch).where(Watch.ends_at > now())).all()


@contextmanager
def _stored(site: Site, pictures: dict[str, Pixels]) -> Iterator[None]:
    """Write them before the transaction, which slow media must not hold up."""
    with ExitStack() as undoing:
        for key, crop in pictures.items():
            site.store.media.put(key, as_jpeg(sized(crop, min(len(crop), MAX_CROP_HEIGHT))))
            undoing.callback(site.store.media.delete, key)
        yield
        undoing.pop_all()


def _make(
    site: Site, query: Query, photos: Sequence[Pixels], terms: Terms, actor: str
) -> tuple[int, int]:
    name = checked_text(terms.name, "A watch's name", LONGEST_NAME, 1)
    reason = checked_text(terms.reason, "A reason", LONGEST_REASON)
    if not 0 < terms.hours <= LONGEST_HOURS:
        raise UserError(f"A watch lasts for more than 0 and at most {LONGEST_HOURS:,} hours.")
    sha256 = site.claim_encoder().sha256
    seen = (evidence.best_view(site, id_) for id_ in query.confirmed[:MOST_EXAMPLES])
    pictures = {f"watches/{uuid.uuid4().hex}.jpg": crop for crop in (*photos, *seen)}
    with _stored(site, pictures), site.store.database.write() as session:
        if len(_active(session)) >= MOST_ACTIVE:
            raise UserError(f"At most {MOST_ACTIVE} watches can be active. End one first.")
        encoder_id = encoders.require(session, sha256).id
        confirmed = comparable(session, query.confirmed, encoder_id)
        vector = query.joined_with([sighting.vector for sighting in confirmed])
        watch = Watch(name=name, reason=reason, sensitivity=terms.sensitivity, actor=actor)
        watch.vector, watch.encoder_id, watch.picture_keys = vector, encoder_id, list(pictures)
        watch.ends_at = now() + timedelta(hours=terms.hours)
        session.add(watch)
        session.flush()
        details = {"watch": watch.id, "name": name, "reason": reason}
        session.add(Event(actor=actor, action="watch", details=details))
    return watch.id, alerts.raise_for_last_hour(site, watch, known=query.confirmed)
