"""Named collections of sightings and notes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import delete, select

from app.errors import UserError
from app.services.decisions import confirmations
from app.services.sightings import Seen, fetch, in_order
from app.services.site import Site
from app.services.wording import checked_text
from storage.schema import Case, CaseEntry, Decision, Event, Export, Sighting

LONGEST_NAME, LONGEST_NOTE = 200, 20_000
MOST_SIGHTINGS = 2000


@dataclass(frozen=True)
class Entry:
    seen: Seen
    note: str
    confirmation: Decision | None


@dataclass(frozen=True)
class CaseFile:
    case: Case
    entries: list[Entry]
    """In order of time."""
    exports: Sequence[Export]


def case_ids(site: Site) -> dict[str, int]:
    """Map names to ids, the newest case first."""
    with site.store.database.read() as session:
        return dict(session.execute(select(Case.name, Case.id).order_by(Case.id.desc())).all())


def save(site: Site, name: str, sighting_ids: Collection[int], note: str, actor: str) -> int:
    """Add sightings to the case of a name, which is made if need be. Notes are added to."""
    name = checked_text(name, "A case's name", LONGEST_NAME, 1)
    note = checked_text(note, "A note", LONGEST_NOTE)
    with site.store.database.write() as session:
        case = session.scalar(select(Case).filter_by(name=name)) or Case(name=name, actor=actor)
        session.add(case)
        session.flush()
        held = {
            e.sighting_id: e for e in session.scalars(select(CaseEntry).filter_by(case_id=case.id))
        }
        if len({*held, *sighting_ids}) > MOST_SIGHTINGS:
            raise UserError(f"A case holds at most {MOST_SIGHTINGS:,} sightings.")
        for id_ in set(sighting_ids):
            if entry := held.get(fetch(session, Sighting, id_).id):
                if f"\n{note}\n" not in f"\n{entry.note}\n":
                    entry.note = checked_text(f"{entry.note}\n{note}", "A note", LONGEST_NOTE)
            else:
                session.add(CaseEntry(case_id=case.id, sighting_id=id_, note=note, actor=actor))
        details = {"case": case.id, "sightings": sorted(sighting_ids)}
        session.add(Event(actor=actor, action="case-add", details=details))
    return case.id


def remove(site: Site, case_id: int, sighting_id: int, actor: str) -> None:
    with site.store.database.write() as session:
        entry = delete(CaseEntry).filter_by(case_id=case_id, sighting_id=sighting_id)
        note = session.scalar(entry.returning(CaseEntry.note))
        details = {"case": case_id, "sighting": sighting_id, "note": note}
        session.add(Event(actor=actor, action="case-remove", details=details))


def write_note(site: Site, case_id: int, sighting_id: int | None, text: str, actor: str) -> None:
    """Replace the note on a sighting, or on the case itself."""
    text = checked_text(text, "A note", LONGEST_NOTE)
    with site.store.database.write() as session:
        if sighting_id is None:
            case = fetch(session, Case, case_id)
            replaced, case.notes = case.notes, text
        elif entry := session.get(CaseEntry, (case_id, sighting_id)):
            replaced, entry.note = entry.note, text
        else:
            raise UserError(f"Sighting {sighting_id} is no longer in this case.")
        details = {"case": case_id, "sighting": sighting_id, "replaced": replaced}
        session.add(Event(actor=actor, action="case-note", details=details))


def open_case(site: Site, case_id: int) -> CaseFile:
    with site.store.database.read() as session:
        case = fetch(session, Case, case_id)
        own = select(CaseEntry.sighting_id, CaseEntry.note).filter_by(case_id=case_id)
        notes = dict(session.execute(own).all())
        confirmed = confirmations(session, notes)
        entries = [
            Entry(seen, notes[seen.sighting_id], confirmed.get(seen.sighting_id))
            for seen in in_order(session, Sighting.id.in_(notes))
        ]
        exports = select(Export).filter_by(case_id=case_id).order_by(Export.id.desc())
        return CaseFile(case, entries, session.scalars(exports).all())
