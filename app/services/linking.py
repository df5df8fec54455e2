"""Work out which person each new or changed sighting shows.

The people that it could belong to are grouped afresh with it, so early mistakes do not last.
"""

import math
import time
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sqlalchemy import (
    ColumnElement,
    LargeBinary,
    Row,
    Select,
    delete,
    select,
    true,
    type_coerce,
    update,
)
from sqlalchemy.orm import Session

from app.services import link_rules
from app.services.site import Site
from reid.crops import Floats
from reid.grouping import Crowd, Labels, neighbourhood, regroup
from storage import encoders
from storage.columns import HALF, now
from storage.schema import Decision, Link, Person, Recording, Sighting, TravelTime, Verdict

ACTOR = "crosscam"
BATCH, BATCH_SECONDS = 200, 900
NEAREST_EACH_WAY = 4000
"""No more sightings than this are compared, before and after, so that the cost has a bound."""

Rows = Sequence[Row[*tuple[Any, ...]]]
_ROWS = (
    select(
        Sighting.id,
        Link.person_id,
        Recording.camera_id,
        Sighting.recording_id,
        Sighting.start_seconds,
        Sighting.end_seconds,
        Sighting.starts_at,
        Sighting.ends_at,
        Sighting.encoder_id,
        type_coerce(Sighting.vector, LargeBinary).label("vector"),
    )
    .join_from(Sighting, Link)
    .join(Recording)
)
_STANDING = select(Verdict).join(Decision).where(Decision.undone_at.is_(None))


def link_pending(
    site: Site, only: ColumnElement[bool] | None = None, seconds: float = math.inf
) -> int:
    """Link the waiting sightings until none is left or the time is up, and say how many."""
    waiting = select(Sighting.id, Sighting.starts_at).join(Link).where(Link.is_stale == true())
    if only is not None:
        waiting = waiting.where(only)
    waiting, count = waiting.order_by(Link.sighting_id).limit(BATCH), 0
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with site.store.database.read() as session:
            if session.scalar(waiting) is None:
                break
        site.claim_encoder()
        with site.store.database.write() as session:
            if rows := session.execute(waiting).all():
                moment = rows[0].starts_at
                batch = [id_ for id_, start in rows if _is_near(start, moment)]
                _link(site, session, batch, moment)
                count += len(batch)
    return count


def places_of(rows: Rows) -> link_rules.Places:
    return np.array(
        [
            (
                r.camera_id,
                r.recording_id,
                (r.start_seconds, r.end_seconds),
                (r.starts_at, r.ends_at),
            )
            for r in rows
        ],
        link_rules.PLACE,
    )


def rows_of(session: Session, sighting_ids: Collection[int]) -> Rows:
    return session.execute(_ROWS.where(Sighting.id.in_(sighting_ids)).order_by(Sighting.id)).all()


def _is_near(one: float | None, other: float | None) -> bool:
    return one is other if one is None or other is None else abs(one - other) <= BATCH_SECONDS


def _link(site: Site, session: Session, batch: list[int], moment: float | None) -> None:
    thresholds = site.encoder_file.card.thresholds
    encoder_id = encoders.require(session, site.encoder_file.sha256).id
    window = site.settings.linking.window_hours * 3600
    known = {row.id: row for row in (*_around(session, moment, window), *rows_of(session, batch))}

    def crowd_with(ids: Sequence[int]) -> tuple[Crowd, Labels]:
        order = sorted(known)
        return _crowd(site, [known[id_] for id_ in order], encoder_id), np.searchsorted(order, ids)

    people = _with_their_ties(session, set(neighbourhood(*crowd_with(batch), thresholds).tolist()))
    members = session.execute(_ROWS.where(Link.person_id.in_(people)).order_by(Sighting.id)).all()
    known |= {row.id: row for row in members}
    crowd, indices = crowd_with([row.id for row in members])

    verdicts = _verdicts(session, people)
    labels = _label(site, session, members, crowd, indices, batch, verdicts)
    actors = {v.sighting_id: v.actor for v in reversed(verdicts) if v.is_subject}
    _store(session, members, labels, crowd.vectors[indices], actors)
    session.execute(update(Link).where(Link.sighting_id.in_(batch)).values(is_stale=False))


def _label(
    site: Site,
    session: Session,
    members: Rows,
    crowd: Crowd,
    indices: Labels,
    batch: list[int],
    verdicts: Rows,
) -> Labels:
    """Group the members, who are at `indices` in the crowd: first by rule, and then by looks."""
    places, ids = places_of(members), np.array([row.id for row in members])
    speaking = np.isin(ids, [*batch, *(v.sighting_id for v in verdicts)])
    spokesmen = link_rules.spokesmen(places, crowd.people[indices], speaking)
    active, spoken_for = np.unique(spokesmen, return_inverse=True)
    partition = link_rules.Partition(len(active))
    partition.forbid(spoken_for[link_rules.at_once(places)])
    place_of = {id_: place for place, id_ in enumerate(ids[active].tolist())}
    partition.follow(
        [link_rules.Ruling(v.subject_id, place_of[v.sighting_id], v.is_subject) for v in verdicts]
    )
    travel = {(t.first_id, t.second_id): t.seconds for t in session.scalars(select(TravelTime))}
    partition.forbid(spoken_for[link_rules.too_quick(places, active, travel)])
    window = site.settings.linking.window_hours * 3600
    apart = partition.forbidden | link_rules.too_long_apart(places[active], window)
    partition.suggest(regroup(crowd, indices[active], apart, site.encoder_file.card.thresholds))
    return partition.labels[spoken_for]


def _around(session: Session, moment: float | None, window: float) -> Rows:
    """No time rule applies to an unknown start, so there the latest imports stand for the near."""
    start, latest = Sighting.starts_at, _ROWS.order_by(Sighting.id.desc())
    queries: list[Select[*tuple[Any, ...]]] = [latest.limit(2 * NEAREST_EACH_WAY)]
    if moment is not None:
        reach = window + 2 * BATCH_SECONDS
        sides = (
            _ROWS.where(start.between(moment - reach, moment)).order_by(start.desc()),
            _ROWS.where(start.between(moment, moment + reach)).order_by(start),
            latest.where(start.is_(None)),
        )
        queries = [side.limit(NEAREST_EACH_WAY) for side in sides]
    return [row for query in queries for row in session.connection().execute(query)]


def _crowd(site: Site, rows: Rows, encoder_id: int) -> Crowd:
    dimensions = site.encoder_file.card.architecture.dimensions

    def stand_in(person_id: int) -> bytes:
        """Another encoder's vectors mean nothing here. These keep their links and gain none."""
        random = np.random.default_rng(person_id).choice([-1, 1], dimensions)
        return np.asarray(random / dimensions**0.5, HALF).tobytes()

    blobs = [r.vector if r.encoder_id == encoder_id else stand_in(r.person_id) for r in rows]
    return Crowd(
        np.frombuffer(b"".join(blobs), HALF).reshape(len(rows), -1).astype(np.float32),
        np.array([row.camera_id for row in rows]),
        np.array([row.person_id for row in rows]),
        np.array([row.end_seconds - row.start_seconds for row in rows], np.float32),
    )


def _with_their_ties(session: Session, people: set[int]) -> set[int]:
    """Add the people whom operators have said to be the same as any of these."""
    same = _STANDING.join(Link, Link.sighting_id == Verdict.sighting_id).where(Verdict.is_subject)
    while True:
        subjects = same.with_only_columns(Verdict.subject_id).where(Link.person_id.in_(people))
        theirs = Verdict.subject_id.in_(set(session.scalars(subjects)))
        tied = set(session.scalars(same.with_only_columns(Link.person_id).where(theirs)))
        if tied <= people:
            return people
        people = people | tied


def _verdicts(session: Session, people: set[int]) -> Rows:
    columns = Verdict.subject_id, Decision.actor, Verdict.sighting_id, Verdict.is_subject
    theirs = Verdict.sighting_id.in_(select(Link.sighting_id).where(Link.person_id.in_(people)))
    query = _STANDING.with_only_columns(*columns).where(theirs)
    return session.execute(query.order_by(Decision.id.desc(), Verdict.sighting_id)).all()


def _store(
    session: Session, members: Rows, labels: Labels, vectors: Floats, actors: dict[int, str]
) -> None:
    """A person's id stays with the group that has most of their sightings."""
    old_people = [row.person_id for row in members]
    votes = Counter(zip(old_people, labels.tolist(), strict=True))
    person_of: dict[int, int] = {}
    unused = set(old_people)
    for person, label in sorted(votes, key=lambda pair: (-votes[pair], pair)):
        if label not in person_of and person in unused:
            person_of[label] = person
            unused.remove(person)
    fresh = {label: Person() for label in np.unique(labels).tolist() if label not in person_of}
    session.add_all(fresh.values())
    session.flush()
    person_of |= {label: person.id for label, person in fresh.items()}

    links: list[dict[str, Any]] = []
    for label, person in person_of.items():
        own = np.flatnonzero(labels == label)
        totals = (vectors[own] * (vectors[own].sum(0) - vectors[own])).sum(1).tolist()
        for place, total in zip(own.tolist(), totals, strict=True):
            id_, score = members[place].id, total / (len(own) - 1) if len(own) > 1 else None
            link = {"sighting_id": id_, "score": score, "actor": actors.get(id_, ACTOR)}
            has_moved = person != old_people[place]
            links.append(link | {"person_id": person, "created_at": now()} if has_moved else link)
    session.execute(update(Link), sorted(links, key=len))
    session.execute(delete(Person).where(Person.id.in_(unused)))
