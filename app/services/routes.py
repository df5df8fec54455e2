"""One person's way through the cameras, and who was with them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session, aliased

from app.services.decisions import members_of
from app.services.sightings import Seen, fetch, in_order
from app.services.site import Site
from app.services.watching import Watched, watched
from storage.schema import Link, Recording, Sighting
from storage.scope import Scope
from tracker.sightings import BOX, Boxes, interpolate

LEAST_MARGIN_SECONDS = 20
CLOSE_HEIGHTS = 1.0
"""People whose feet are within this many body heights, in the picture, count as close."""
SIGHTINGS_COMPARED = 200
COMPANIONS_LISTED = 12


@dataclass(frozen=True)
class Route:
    person_id: int
    sightings: list[Seen]
    """In order of time."""
    link_scores: dict[int, float | None]
    is_settled: bool
    """False while some of its sightings wait to be linked."""


@dataclass(frozen=True)
class Companion:
    seen: Seen
    seconds_in_view: float
    seconds_close: float


def person_of(site: Site, sighting_id: int) -> int:
    with site.store.database.read() as session:
        return fetch(session, Sighting, sighting_id).link.person_id


def route_of(site: Site, person_id: int) -> Route:
    with site.store.database.read() as session:
        sightings = in_order(session, Sighting.id.in_(members_of(session, person_id)))
        links = session.scalars(select(Link).filter_by(person_id=person_id)).all()
        scores = {link.sighting_id: link.score for link in links}
        return Route(person_id, sightings, scores, not any(link.is_stale for link in links))


def watched_around(site: Site, sightings: Sequence[Seen], margin: float | None = None) -> Watched:
    """Say what each camera covers, from some seconds before the sightings to some after."""
    times = [moment.timestamp() for s in sightings for moment in (s.start, s.end) if moment]
    if not times:
        return Watched(None, [])
    margin = margin or max(LEAST_MARGIN_SECONDS, (max(times) - min(times)) / 4)
    after, before = (
        datetime.fromtimestamp(edge, UTC) for edge in (min(times) - margin, max(times) + margin)
    )
    return watched(site, Scope((), after, before))


def alongside(site: Site, route: Route) -> list[Companion]:
    """List those who shared a camera's view with the person, the closest company first."""
    in_view: dict[int, float] = defaultdict(float)
    close: dict[int, float] = defaultdict(float)
    best: dict[int, tuple[float, float, int]] = {}
    with site.store.database.read() as session:
        for own, other, other_id, person_id, scale in _meetings(session, route):
            shared, near = _seconds_together(np.frombuffer(own, BOX), np.frombuffer(other, BOX))
            in_view[person_id] += shared * scale
            close[person_id] += near * scale
            best[person_id] = max(best.get(person_id, (0, 0, 0)), (near, shared, other_id))
        ranked = sorted(best, key=lambda person: (-close[person], -in_view[person]))
        ranked = [person for person in ranked if in_view[person] >= 1][:COMPANIONS_LISTED]
        shown = in_order(session, Sighting.id.in_([best[person][2] for person in ranked]))
    seen_of = {seen.person_id: seen for seen in shown}
    return [Companion(seen_of[person], in_view[person], close[person]) for person in ranked]


def _meetings(session: Session, route: Route) -> Iterable[tuple[bytes, bytes, int, int, float]]:
    own = aliased(Sighting)
    latest = [seen.sighting_id for seen in route.sightings[-SIGHTINGS_COMPARED:]]
    meetings = (
        select(own.boxes, Sighting.boxes, Sighting.id, Link.person_id, Recording.time_scale)
        .join_from(own, Sighting, Sighting.recording_id == own.recording_id)
        .join(Link, Link.sighting_id == Sighting.id)
        .join(Recording, Recording.id == own.recording_id)
        .where(own.id.in_(latest), Link.person_id != route.person_id)
        .where(Sighting.start_seconds <= own.end_seconds, Sighting.end_seconds >= own.start_seconds)
    )
    return session.execute(meetings)


def _seconds_together(own: Boxes, other: Boxes) -> tuple[float, float]:
    first = max(own["seconds"][0], other["seconds"][0])
    last = min(own["seconds"][-1], other["seconds"][-1])
    both = np.stack(
        [interpolate(boxes, "seconds", np.linspace(first, last)) for boxes in (own, other)]
    )
    feet = np.stack([(both[..., 0] + both[..., 2]) / 2, both[..., 3]], -1)
    heights = (both[..., 3] - both[..., 1]).min(0)
    is_close = np.linalg.norm(feet[0] - feet[1], axis=1) <= CLOSE_HEIGHTS * heights
    return float(last - first), float((last - first) * is_close.mean())
