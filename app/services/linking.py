"""Decide which person a new sighting shows."""

from dataclasses import dataclass
from datetime import UTC, timedelta

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.services.site import Site
from storage.schema import Encoder, Link, Person, Recording, Sighting
from storage.scope import Scope
from tracker.sightings import Sighting as Tracked

ACTOR = "crosscam"
NEIGHBOURS = 20
SIGHTINGS_COMPARED = 50


@dataclass(frozen=True, order=True)
class _Candidate:
    margin: float
    """How far the score lies above what these cameras call for."""
    score: float
    person_id: int


def link_for(site: Site, session: Session, recording: Recording, tracked: Tracked) -> Link:
    """Join the person whose sightings on average reach their thresholds, or start a new one.

    Call this before adding the sighting, so that the index caches only committed rows.
    """
    thresholds, vector = site.encoder_file.card.thresholds, tracked.vector
    window = timedelta(hours=site.settings.linking.window_hours)
    start, end = recording.time_at(tracked.start), recording.time_at(tracked.end)
    scope = Scope()
    if start and end:  # In a local zone, arithmetic would be an hour out when the clocks change.
        scope = Scope(after=start.astimezone(UTC) - window, before=end.astimezone(UTC) + window)
    floor = min(thresholds.strong, thresholds.across_cameras)
    near = site.store.index.nearest(session, vector, scope, NEIGHBOURS, floor)

    people = {sighting.link.person_id for sighting, _ in near}
    alongside = select(Link.person_id).join(Sighting)
    alongside = alongside.where(
        Link.person_id.in_(people),
        Sighting.recording_id == recording.id,
        Sighting.start_seconds <= tracked.end,
        Sighting.end_seconds >= tracked.start,
    )
    candidates = []
    for person_id in people - set(session.scalars(alongside)):
        own = select(Sighting.vector, Recording.camera_id).select_from(Sighting).join(Recording)
        own = own.join(Link).join(Encoder).where(Link.person_id == person_id, Encoder.is_current)
        rows = session.execute(own.order_by(Sighting.id.desc()).limit(SIGHTINGS_COMPARED)).all()
        score = float(np.mean([other @ vector for other, _ in rows]))
        is_here = [camera_id == recording.camera_id for _, camera_id in rows]
        needed = np.where(is_here, thresholds.strong, thresholds.across_cameras).mean()
        candidates.append(_Candidate(score - needed, score, person_id))

    if candidates and (best := max(candidates)).margin >= 0:
        return Link(person_id=best.person_id, score=best.score, actor=ACTOR)
    session.add(person := Person())
    session.flush()
    return Link(person_id=person.id, score=None, actor=ACTOR)
