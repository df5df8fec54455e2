"""Operators' word on who is who. It outranks the machine's, and can be undone."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services import link_rules, linking
from app.services.sightings import fetch
from app.services.site import Site
from app.services.wording import count_of
from storage.columns import now
from storage.schema import Decision, Event, Link, Person, Sighting, Subject, Verdict
from storage.timeline import mark_stale

DECISIONS_LISTED = 50
_IS_SEARCH = Subject.vector.is_not(None) | Subject.sighting_id.is_not(None)
_STANDS = Decision.undone_at.is_(None)


def judge_match(site: Site, search_id: int, sighting_id: int, is_them: bool, actor: str) -> None:
    """Confirm or reject a candidate as the person that a search is for."""
    with _deciding(site) as (session, touched):
        subject, sighting = (
            fetch(session, Subject, search_id),
            fetch(session, Sighting, sighting_id),
        )
        same = [id_ for id_ in sides(session, subject)[0] if id_ != sighting_id]
        if sighting_id == subject.sighting_id:
            raise UserError("This is the sighting that the search started from.")
        if is_them:
            _refuse_if_at_once(session, [sighting_id, *same])
        takes_away = not set(same).isdisjoint(members_of(session, sighting.link.person_id))
        confirms = True if is_them else False if takes_away else None
        verdicts = _verdicts(subject, [sighting_id], is_them, confirms)
        if takes_away and not is_them:  # Or an earlier merge could side with the one rejected.
            for earlier in _subjects_of(session, [sighting_id], ~_IS_SEARCH):
                tied = set(sides(session, earlier)[0])
                if sighting_id in tied and not tied.isdisjoint(same):
                    verdicts += _verdicts(earlier, [sighting_id], False)
        if subject.sighting_id:
            verdicts += _verdicts(subject, [subject.sighting_id], True, is_them or None)
        verb = "Confirmed" if is_them else "Rejected"
        text = f"{verb} sighting {sighting_id} in search {search_id}"
        touched += _record(session, text, verdicts, actor)


def confirm(site: Site, sighting_id: int, actor: str) -> None:
    """Confirm a sighting as the person that it is linked to."""
    with _deciding(site) as (session, touched):
        person_id = fetch(session, Sighting, sighting_id).link.person_id
        others = [id_ for id_ in members_of(session, person_id) if id_ != sighting_id]
        # Until some are confirmed, the most typical sighting stands for the person.
        tied, subject = (
            list(confirmations(session, others)) or others[:1],
            _new_subject(session, actor),
        )
        verdicts = _verdicts(subject, [sighting_id], True, True) + _verdicts(subject, tied, True)
        text = f"Confirmed sighting {sighting_id} as person {person_id}"
        text += f", the same as sighting {tied[0]}" if tied else ""
        touched += _record(session, text, verdicts, actor)


def split(site: Site, person_id: int, sighting_ids: Collection[int], actor: str) -> None:
    """Say that some of a person's sightings show one other person."""
    with _deciding(site) as (session, touched):
        members, moved = set(members_of(session, person_id)), set(sighting_ids)
        if not moved <= members:
            raise UserError(f"Sighting {min(moved - members)} is no longer person {person_id}.")
        if not moved or moved == members:
            raise UserError("To split a person, choose some of their sightings, but not all.")
        new, kept = _new_subject(session, actor), members - moved
        verdicts = _verdicts(new, moved, True, False) + _verdicts(new, kept, False)
        # A search that had confirmed both parts must let go of one, or it would rejoin them.
        for search in _subjects_of(session, moved, _IS_SEARCH):
            same = set(sides(session, search)[0])
            if same & moved and same & kept:
                let_go = same & (kept if search.sighting_id in moved else moved)
                verdicts += _verdicts(search, let_go, False, False)
        what = f"sighting {min(moved)}" if len(moved) == 1 else count_of(len(moved), "sighting")
        touched += _record(session, f"Split {what} from person {person_id}", verdicts, actor)


def merge(site: Site, person_id: int, other_id: int, actor: str) -> None:
    if person_id == other_id:
        raise UserError("Choose another person to merge with.")
    with _deciding(site) as (session, touched):
        members = members_of(session, person_id) + members_of(session, other_id)
        _refuse_if_at_once(session, members)
        verdicts = _verdicts(_new_subject(session, actor), members, True)
        text = f"Merged person {other_id} with person {person_id}"
        touched += _record(session, text, verdicts, actor)


def undo(site: Site, decision_id: int, actor: str) -> None:
    with _deciding(site) as (session, touched):
        decision = fetch(session, Decision, decision_id)
        if decision.undone_at is None:
            decision.undone_at, decision.undone_by = now(), actor
            details = {"decision": decision.description}
            session.add(Event(actor=actor, action="undo", details=details))
            touched += [verdict.sighting_id for verdict in decision.verdicts]


def sides(session: Session, subject: Subject) -> tuple[list[int], list[int]]:
    """Return the sightings that are a subject, and those that are not."""
    said = select(Verdict.sighting_id, Verdict.is_subject).join(Decision).order_by(Decision.id)
    latest = {subject.sighting_id: True} if subject.sighting_id else {}
    latest |= dict(session.execute(said.where(_STANDS, Verdict.subject_id == subject.id)).all())
    same = [id_ for id_, is_subject in latest.items() if is_subject]
    return same, [id_ for id_, is_subject in latest.items() if not is_subject]


def confirmations(session: Session, sighting_ids: Collection[int]) -> dict[int, Decision]:
    """Map each confirmed sighting to the decision that confirmed it."""
    said = select(Verdict, Decision).join(Decision).order_by(Decision.id)
    said = said.where(_STANDS, Verdict.confirms.is_not(None), Verdict.sighting_id.in_(sighting_ids))
    latest = {
        v.sighting_id: decision if v.confirms else None for v, decision in session.execute(said)
    }
    return {id_: decision for id_, decision in latest.items() if decision}


def confirmed_among(site: Site, sighting_ids: Collection[int]) -> set[int]:
    with site.store.database.read() as session:
        return set(confirmations(session, sighting_ids))


def in_search(site: Site, search_id: int) -> Sequence[Decision]:
    theirs = select(Verdict.decision_id).filter_by(subject_id=search_id)
    return _standing(site, Decision.id.in_(theirs), DECISIONS_LISTED)


def about(
    site: Site, sighting_ids: Collection[int], limit: int | None = DECISIONS_LISTED
) -> Sequence[Decision]:
    theirs = select(Verdict.decision_id).where(Verdict.sighting_id.in_(sighting_ids))
    return _standing(site, Decision.id.in_(theirs), limit)


def members_of(session: Session, person_id: int) -> list[int]:
    """List a person's sightings, the most typical first."""
    own = select(Link.sighting_id).filter_by(person_id=fetch(session, Person, person_id).id)
    return list(session.scalars(own.order_by(Link.score.desc().nulls_last(), Link.sighting_id)))


def _standing(site: Site, which: ColumnElement[bool], limit: int | None) -> Sequence[Decision]:
    latest = select(Decision).where(_STANDS, which).order_by(Decision.id.desc())
    with site.store.database.read() as session:
        return session.scalars(latest.limit(limit)).all()


@contextmanager
def _deciding(site: Site) -> Iterator[tuple[Session, list[int]]]:
    """Give a transaction, and a list for the sightings that are to be linked again after it."""
    touched: list[int] = []
    with site.store.database.write() as session:
        yield session, touched
        mark_stale(session, Sighting.id.in_(touched))
    linking.link_pending(site, Sighting.id.in_(touched))


def _subjects_of(
    session: Session, sighting_ids: Collection[int], kind: ColumnElement[bool]
) -> Sequence[Subject]:
    theirs = select(Verdict.subject_id).where(Verdict.sighting_id.in_(sighting_ids))
    return session.scalars(select(Subject).where(Subject.id.in_(theirs), kind)).all()


def _new_subject(session: Session, actor: str) -> Subject:
    session.add(subject := Subject(actor=actor))
    session.flush()
    return subject


def _verdicts(
    subject: Subject, ids: Collection[int], is_subject: bool, confirms: bool | None = None
) -> list[Verdict]:
    return [
        Verdict(subject_id=subject.id, sighting_id=id_, is_subject=is_subject, confirms=confirms)
        for id_ in ids
    ]


def _record(session: Session, description: str, verdicts: list[Verdict], actor: str) -> list[int]:
    session.add(Decision(description=description, actor=actor, verdicts=verdicts))
    session.add(Event(actor=actor, action="decide", details={"decision": description}))
    return [verdict.sighting_id for verdict in verdicts]


def _refuse_if_at_once(session: Session, sighting_ids: list[int]) -> None:
    rows = linking.rows_of(session, sighting_ids)
    if len(clashes := link_rules.at_once(linking.places_of(rows))):
        one, other = sorted(rows[place].id for place in clashes[0])
        raise UserError(
            f"Sightings {one} and {other} are in one camera's view at once, so they cannot be "
            "one person. Reject whichever is wrong first."
        )
