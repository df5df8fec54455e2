"""Searches that a link reopens, with what the operator has confirmed and rejected in them."""

from dataclasses import dataclass

from app.errors import UserError
from app.services import decisions
from app.services.search import Query
from app.services.sightings import fetch
from app.services.site import Site
from reid.partial import Part
from storage import encoders
from storage.schema import Sighting, Subject


@dataclass(frozen=True)
class SavedSearch:
    id: int
    query: Query
    source: int | None
    """The sighting that it started from, if it had no photo."""


def from_photos(site: Site, query: Query, actor: str) -> int:
    """Only vectors and the part's name are kept, never the photos."""
    sha256 = site.claim_encoder().sha256
    with site.store.database.write() as session:
        subject = Subject(vector=query.vector, is_monochrome=query.is_monochrome, actor=actor)
        subject.part, subject.grey_vector = query.part.name, query.grey_vector
        subject.encoder_id = encoders.require(session, sha256).id
        session.add(subject)
    return subject.id


def from_sighting(site: Site, sighting_id: int, actor: str) -> int:
    with site.store.database.write() as session:
        is_monochrome = fetch(session, Sighting, sighting_id).is_monochrome
        subject = Subject(sighting_id=sighting_id, is_monochrome=is_monochrome, actor=actor)
        session.add(subject)
    return subject.id


def reopen(site: Site, search_id: int) -> SavedSearch:
    sha256 = site.claim_encoder().sha256
    with site.store.database.read() as session:
        subject = fetch(session, Subject, search_id, "search")
        if subject.vector is None and subject.sighting_id is None:
            raise UserError(f"There is no search {search_id}.")
        confirmed, rejected = decisions.sides(session, subject)
        is_current = subject.encoder_id == encoders.require(session, sha256).id
        vector, grey = (subject.vector, subject.grey_vector) if is_current else (None, None)
        part = Part[subject.part] if subject.part and is_current else Part.whole
        query = Query(vector, subject.is_monochrome, confirmed, rejected, part, grey)
        return SavedSearch(search_id, query, subject.sighting_id)
