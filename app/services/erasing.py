"""Erasing one person, and saying what still shows them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services.decisions import members_of
from app.services.deleting import delete_sightings, empty_discards
from app.services.monochrome_matching import grey_vectors
from app.services.sightings import Seen, in_order
from app.services.site import Site
from app.services.wording import count_of
from reid import matching
from reid.crops import Floats
from reid.partial import Part
from storage.schema import (
    Alert,
    Case,
    CaseEntry,
    Decision,
    Discard,
    Encoder,
    Event,
    Export,
    Link,
    Recording,
    Sighting,
    Subject,
    Verdict,
    Watch,
)

MOST_IN_GREY = 50


@dataclass(frozen=True)
class Erasure:
    person_id: int
    sightings: list[Seen]
    """Those that go. A case keeps its own."""
    watches: dict[int, str]
    searches: list[int]
    """Watches and photo searches go if they strongly match the person."""
    kept: list[str]
    """What still shows the person afterwards, in sentences."""

    def describe(self) -> str:
        names = f" ({', '.join(self.watches.values())})" * bool(self.watches)
        return (
            f"{count_of(len(self.sightings), 'sighting')} of person {self.person_id}, with crops, "
            f"vectors and alerts. Watches for them: {len(self.watches)}{names}. "
            f"Photo searches for them: {len(self.searches)}."
        )


def plan(site: Site, person_id: int) -> Erasure:
    with site.store.database.read() as session:
        return _plan(site, session, person_id)


def erase(site: Site, planned: Erasure, actor: str) -> None:
    """Only what the admin was shown is deleted, since linking can change a person meanwhile."""
    database, ids = site.store.database, [seen.sighting_id for seen in planned.sightings]
    with database.write() as session:
        if {seen.sighting_id for seen in _erasable(session, planned.person_id)} != set(ids):
            raise UserError(f"Person {planned.person_id} has changed. Look at them again first.")
        gone = delete(Watch).where(Watch.id.in_(planned.watches)).returning(Watch.picture_keys)
        keys = [key for own in session.scalars(gone) for key in own]
        session.add_all(Discard(media_key=key) for key in keys)
        searches = update(Subject).where(Subject.id.in_(planned.searches))
        session.execute(searches.values(vector=None, grey_vector=None))
        delete_sightings(session, ids)
        details = {"person": planned.person_id, "sightings": ids, "watches": list(planned.watches)}
        session.add(Event(actor=actor, action="erase", details=details))
    empty_discards(site)
    with database.read() as session:
        site.store.index.forget_deleted(session)
    database.forget_old_pages()


class _Likeness:
    """How like a person's sightings a vector is, as they are or without their colour."""

    def __init__(self, site: Site, session: Session, sightings: Sequence[Sighting]) -> None:
        self._sightings = sightings
        own = session.scalar(select(Encoder.id).filter_by(sha256=site.encoder_file.sha256))
        latest = [each for each in sightings if each.encoder_id == own][-MOST_IN_GREY:]
        self._grey = {each.id: each.vector for each in sightings if each.is_monochrome}
        self._grey |= grey_vectors(site, session, latest)

    def knows(self, watch: Watch) -> bool:
        return any(each.encoder_id == watch.encoder_id for each in self._sightings)

    def of(self, vector: Floats | None, encoder_id: int | None) -> float:
        if vector is None:
            return -1
        own = [each for each in self._sightings if each.encoder_id == encoder_id]
        grey = np.array([self._grey[each.id] @ vector for each in own if each.id in self._grey])
        in_colour = (each.vector @ vector for each in own if not each.is_monochrome)
        return float(max([*in_colour, *matching.on_colour_scale(grey)], default=-1))


def _erasable(session: Session, person_id: int) -> list[Seen]:
    members_of(session, person_id)
    own = select(Link.sighting_id).filter_by(person_id=person_id)
    return in_order(
        session, Sighting.id.in_(own) & Sighting.id.not_in(select(CaseEntry.sighting_id))
    )


def _plan(site: Site, session: Session, person_id: int) -> Erasure:
    erasable = _erasable(session, person_id)
    own = select(Link.sighting_id).filter_by(person_id=person_id)
    confirmed = select(Verdict.subject_id).join(Decision).where(Decision.undone_at.is_(None))
    confirmed = confirmed.where(Verdict.is_subject, Verdict.sighting_id.in_(own))
    searches = session.scalars(select(Subject).where(Subject.vector.is_not(None))).all()
    sightings = session.scalars(select(Sighting).where(Sighting.id.in_(own))).all()
    likeness = _Likeness(site, session, sightings)
    thresholds = site.encoder_file.card.thresholds
    current_id = session.scalar(select(Encoder.id).filter_by(is_current=True))

    def is_for_them(search: Subject) -> bool:
        """One that lacks colour or part of the body may never score strongly."""
        is_weak = search.is_monochrome or search.part not in (None, Part.whole.name)
        least = thresholds.possible if is_weak else thresholds.strong
        vectors = search.vector, search.grey_vector
        return any(likeness.of(vector, search.encoder_id) >= least for vector in vectors)

    theirs, all_watches = set(session.scalars(confirmed)), session.scalars(select(Watch)).all()
    alerted = set(session.scalars(select(Alert.watch_id).where(Alert.sighting_id.in_(own))))
    scores = {watch: likeness.of(watch.vector, watch.encoder_id) for watch in all_watches}
    doubts = [
        f"The watch {watch.name} stays with its pictures, and may be for them."
        for watch, score in scores.items()
        if score < thresholds.strong
        and (score >= thresholds.possible or watch.id in alerted or not likeness.knows(watch))
    ]
    return Erasure(
        person_id=person_id,
        sightings=erasable,
        watches={w.id: w.name for w, score in scores.items() if score >= thresholds.strong},
        # One from an earlier encoder cannot be compared, and is of no use either.
        searches=[
            search.id
            for search in searches
            if search.id in theirs or is_for_them(search) or search.encoder_id != current_id
        ],
        kept=doubts + _still_held(session, session.scalars(own).all()),
    )


def _still_held(session: Session, ids: Sequence[int]) -> list[str]:
    cases = select(Case.name).join(CaseEntry).where(CaseEntry.sighting_id.in_(ids))
    held = [
        f"The case {name} keeps {count_of(count, 'sighting')}. Remove them there, and erase again."
        for name, count in Counter(session.scalars(cases)).items()
    ]
    ever_saved = {
        event.details["case"]
        for event in session.scalars(select(Event).filter_by(action="case-add"))
        if not set(ids).isdisjoint(event.details["sightings"])
    }
    for export in session.scalars(select(Export).where(Export.case_id.in_(ever_saved))):
        held.append(f"Export {export.id} of the case {export.case.name} may show them.")
    shown_in = select(Sighting.recording_id).where(Sighting.id.in_(ids))
    for recording in session.scalars(select(Recording).where(Recording.id.in_(shown_in))):
        until = ", until retention deletes it" * recording.is_live
        place = f"{recording.file_name} of camera {recording.camera.name}"
        held.append(f"The recording {place} still shows them{until}.")
        if not recording.is_complete:
            held.append("It is still being analysed, so they may be found in it again.")
    if session.get_bind().dialect.name == "postgresql":
        held.append("PostgreSQL keeps deleted rows in its log, and on disk until VACUUM FULL.")
    return [
        *held,
        "These stay too: sightings of them that are not linked to this person, files not yet "
        "indexed, backups, cases' notes, and names, reasons and notes in the audit log.",
    ]
