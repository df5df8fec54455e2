"""Rank sightings by their likeness to one person."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import compress
from typing import Literal

import numpy as np
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services.sightings import WITH_PLACE, Seen, check_scope
from app.services.site import Site
from app.services.wording import ago
from reid import matching
from reid.colours import is_monochrome
from reid.crops import Floats, Pixels
from reid.encoder import mean_vector
from reid.model_file import Thresholds
from storage import encoders
from storage.columns import now
from storage.schema import IS_LIVE, Event, Link, Sighting
from storage.scope import Scope

CANDIDATES = 100
"""At least this many are ranked, to see how well look-alikes score."""
RECENT = timedelta(minutes=15)

Strength = Literal["strong", "possible", "weak"]


@dataclass(frozen=True)
class Match(Seen):
    score: float
    strength: Strength


@dataclass(frozen=True)
class LastSeen:
    seen: Seen
    is_likely: bool

    def describe(self) -> str:
        assert self.seen.end
        lead = "Last seen" if self.is_likely else "Possibly last seen"
        return f"{lead}: {self.seen.camera}, {ago(self.seen.end)}"


@dataclass(frozen=True)
class Query:
    vector: Floats | None
    """Of the photos, if there are any."""
    is_monochrome: bool = False
    confirmed: Sequence[int] = ()
    rejected: Sequence[int] = ()
    """These sightings shape the ranking, and are left out of it."""

    @classmethod
    def of_photos(cls, site: Site, crops: Sequence[Pixels]) -> "Query":
        vector = mean_vector(site.encoder().embed(crops))
        return cls(vector, any(is_monochrome([crop]) for crop in crops))

    def combined(self, session: Session, encoder_id: int) -> Floats:
        examples = [] if self.vector is None else [self.vector]
        examples += _vectors(session, self.confirmed, encoder_id)
        if not examples:
            raise UserError("The encoder has changed since this search began. Start a new one.")
        return mean_vector(np.stack(examples))


def search(
    site: Site, query: Query, scope: Scope, *, top: int, include_weak: bool, actor: str
) -> list[Match]:
    matches = _ranked(site, query, scope, top, include_weak)
    details = {
        "from_photos": query.vector is not None,
        "confirmed": list(query.confirmed),
        "cameras": list(scope.cameras),
        "after": scope.after and scope.after.isoformat(),
        "before": scope.before and scope.before.isoformat(),
        "matches": len(matches),
    }
    with site.store.database.write() as session:
        session.add(Event(actor=actor, action="search", details=details))
    return matches


def _ranked(site: Site, query: Query, scope: Scope, top: int, include_weak: bool) -> list[Match]:
    model, judged = site.claim_encoder(), {*query.confirmed, *query.rejected}
    thresholds = model.card.thresholds
    with site.store.database.read() as session:
        encoder_id = encoders.require(session, model.sha256).id
        check_scope(session, scope)
        vector = query.combined(session, encoder_id)
        near = site.store.index.nearest(session, vector, scope, max(top, CANDIDATES) + len(judged))
        found = [sighting for sighting, _ in near if sighting.id not in judged]
        scores = matching.refined(
            np.reshape([sighting.vector for sighting in found], (-1, len(vector))),
            vector,
            np.reshape(_vectors(session, query.rejected, encoder_id), (-1, len(vector))),
        )
        strong = _strong_ids([sighting for sighting, _ in near], vector, thresholds)
        matches = []
        for place in np.argsort(-scores, kind="stable")[:top]:
            score = float(scores[place])
            strength: Strength = "possible" if score >= thresholds.possible else "weak"
            if include_weak or strength != "weak":
                seen = Seen.of(found[place])
                is_marked_down = score < found[place].vector @ vector - 1e-3
                strength = (
                    "strong" if seen.sighting_id in strong and not is_marked_down else strength
                )
                matches.append(Match(**vars(seen), score=round(score, 4), strength=strength))
    return matches


def last_seen(site: Site, query: Query) -> LastSeen | None:
    """Find the latest live sighting of those confirmed, the strong matches, or else the best.

    It heeds no filter, which could hide a later one. Those linked to them count too.
    """
    with site.store.database.read() as session:
        if not session.scalar(select(exists().where(IS_LIVE))):
            return None
    # In a long archive, the latest sightings need not be among the best.
    scopes = Scope(), Scope(after=now() - RECENT, needs_time=True)
    matches = [
        match for scope in scopes for match in _ranked(site, query, scope, CANDIDATES, False)
    ]
    strong = [match.sighting_id for match in matches if match.strength == "strong"]
    possible = [match.sighting_id for match in matches[:1] if match.strength == "possible"]
    sure = [*query.confirmed, *strong]
    people = select(Link.person_id).where(Link.sighting_id.in_(sure or possible))
    theirs = select(Link.sighting_id).where(Link.person_id.in_(people))
    latest = WITH_PLACE.where(Sighting.id.in_(theirs), Sighting.id.not_in(query.rejected))
    latest = latest.where(Sighting.recording.has(IS_LIVE)).order_by(Sighting.ends_at.desc())
    with site.store.database.read() as session:
        sighting = session.scalar(latest.limit(1))
        return LastSeen(Seen.of(sighting), is_likely=bool(sure)) if sighting else None


def cautions(query: Query, matches: Sequence[Match]) -> list[str]:
    """Any large archive holds look-alikes, so a list must not pass for a find."""
    doubts = []
    if matches and not query.confirmed and all(match.strength != "strong" for match in matches):
        doubts.append(
            "No strong match, so this person may not be in the footage. "
            "Strangers can look as alike as these do: check each one."
        )
    if query.is_monochrome:
        doubts.append("The picture searched for has no colour, so every match is weaker evidence.")
    elif any(match.is_monochrome for match in matches):
        doubts.append("Matches marked monochrome have no colour, and are weaker evidence.")
    return doubts


def _strong_ids(best: list[Sighting], query: Floats, thresholds: Thresholds) -> set[int]:
    """Only a fixed number count, so that asking for more results changes no strength."""
    best = best[:CANDIDATES]
    vectors = np.reshape([sighting.vector for sighting in best], (-1, len(query)))
    marks = matching.are_strong(vectors, [s.link.person_id for s in best], query, thresholds)
    return {sighting.id for sighting in compress(best, marks)}


def _vectors(session: Session, ids: Sequence[int], encoder_id: int) -> list[Floats]:
    current = select(Sighting.vector).where(Sighting.id.in_(ids), Sighting.encoder_id == encoder_id)
    return list(session.scalars(current))
