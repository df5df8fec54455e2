"""Raising, listing and handling a watch's hits."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from sqlalchemy import ColumnElement, exists, func, select, true, update
from sqlalchemy.orm import Session, joinedload

from app.services.sightings import Seen
from app.services.site import Site
from reid import matching
from reid.crops import Floats
from storage.columns import now
from storage.schema import Alert, AlertState, Event, Sensitivity, Sighting, Watch
from storage.scope import Scope

LOOK_BACK, LOOK_BACK_CANDIDATES = timedelta(hours=1), 200
PASSERS_BY = 100
"""How many of a camera's latest sightings show what is usual there."""
BARS = {Sensitivity.high: 0.72, Sensitivity.normal: 0.87, Sensitivity.low: 1.36}
"""What a sighting must stand out by, in the encoder's thresholds for a possible match."""


@dataclass(frozen=True)
class Raised:
    id: int
    watch_id: int
    watch: str
    reason: str
    seen: Seen
    score: float
    seen_at: datetime
    raised_at: datetime
    state: AlertState
    handled_by: str | None


def is_hit(
    site: Site, watch: Watch, vector: Floats, crops: int, others: Collection[Floats]
) -> bool:
    thresholds = site.encoder_file.card.thresholds
    if vector @ watch.vector < thresholds.possible:
        return False
    passers_by = np.reshape(list(others), (-1, len(vector)))
    lead = matching.stands_out_by(watch.vector, vector, crops, passers_by, thresholds)
    return lead >= BARS[watch.sensitivity] * thresholds.possible


def raise_once(
    session: Session, watch: Watch, sighting: Sighting, seconds: float, *, notify: bool = True
) -> bool:
    """Raise an alert for the frame at an offset, unless this sighting has had one."""
    raised = exists().where(Alert.watch_id == watch.id, Alert.sighting_id == sighting.id)
    is_active = exists().where(Watch.id == watch.id, Watch.ends_at > now())
    if is_new := bool(session.scalar(select(is_active & ~raised))):
        alert = Alert(watch_id=watch.id, sighting_id=sighting.id, is_queued=notify)
        alert.score = float(sighting.vector @ watch.vector)
        alert.seen_at = sighting.recording.time_at(seconds) or now()
        session.add(alert)
    return is_new


def raise_for_last_hour(site: Site, watch: Watch, known: Collection[int]) -> int:
    """Only the latest and those still in view are sent on, so as not to flood anyone's phone."""
    scope, by_camera = (
        Scope(after=now() - LOOK_BACK, before=now(), needs_time=True),
        defaultdict(list),
    )
    with site.store.database.read() as session:
        for sighting, _ in site.store.index.nearest(
            session, watch.vector, scope, LOOK_BACK_CANDIDATES
        ):
            by_camera[sighting.recording.camera_id].append(sighting)
        hits = [
            (sighting.ends_at, sighting.id, sighting.crops[0].seconds)
            for own in by_camera.values()
            for sighting in own
            if sighting.id not in known
            and sighting.crops
            and _is_hit_among(site, watch, sighting, own)
        ]
    count = 0
    with site.store.database.write() as session:
        for _, id_, seconds in sorted(hits):
            if stored := session.get(Sighting, id_):
                notify = stored.is_open or id_ == max(hits)[1]
                count += raise_once(session, watch, stored, seconds, notify=notify)
    return count


def listed(
    site: Site, which: ColumnElement[bool] | None = None, limit: int | None = None
) -> list[Raised]:
    """List the newest first."""
    sighting = joinedload(Alert.sighting)
    parts = sighting.joinedload(Sighting.recording), sighting.joinedload(Sighting.link)
    chosen = select(Alert).where(true() if which is None else which).options(*parts)
    with site.store.database.read() as session:
        return [*map(_raised, session.scalars(chosen.order_by(Alert.id.desc()).limit(limit)))]


def unhandled(site: Site, limit: int) -> tuple[list[Raised], int]:
    """Return the newest, and how many there are in all."""
    is_new = Alert.state == AlertState.new
    with site.store.database.read() as session:
        count = session.scalar(select(func.count()).where(is_new)) or 0
    return listed(site, is_new, limit) if count else [], count


def of_watch(site: Site, watch_id: int | None, limit: int) -> list[Raised]:
    return listed(site, None if watch_id is None else Alert.watch_id == watch_id, limit)


def handle(site: Site, first: int, last: int, state: AlertState, actor: str) -> None:
    """Acknowledge or dismiss the new alerts in a range of ids."""
    chosen = update(Alert).where(Alert.id.between(first, last), Alert.state == AlertState.new)
    changed = chosen.values(state=state, handled_by=actor, handled_at=now())
    with site.store.database.write() as session:
        if ids := session.scalars(changed.returning(Alert.id)).all():
            session.add(Event(actor=actor, action=f"alert-{state}", details={"alerts": ids}))


def _is_hit_among(site: Site, watch: Watch, sighting: Sighting, all_: Sequence[Sighting]) -> bool:
    others = [other.vector for other in all_ if other is not sighting][:PASSERS_BY]
    return is_hit(site, watch, sighting.vector, len(sighting.crops), others)


def _raised(alert: Alert) -> Raised:
    seen = Seen.of(alert.sighting)
    zone = seen.start.tzinfo if seen.start else None
    return Raised(
        id=alert.id,
        watch_id=alert.watch_id,
        watch=alert.watch.name,
        reason=alert.watch.reason,
        seen=seen,
        score=round(alert.score, 4),
        seen_at=alert.seen_at.astimezone(zone),
        raised_at=alert.raised_at.astimezone(zone),
        state=alert.state,
        handled_by=alert.handled_by,
    )
