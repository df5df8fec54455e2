"""Rank sightings by their likeness to one person."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.services.sightings import Seen, check_scope
from app.services.site import Site
from reid import matching
from reid.colours import is_monochrome
from reid.crops import Floats, Pixels
from reid.encoder import mean_vector
from storage import encoders
from storage.schema import Event, Sighting
from storage.scope import Scope

CANDIDATES = 100
"""At least this many are ranked, to see how well look-alikes score."""

Strength = Literal["strong", "possible", "weak"]


@dataclass(frozen=True)
class Match(Seen):
    score: float
    strength: Strength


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


def search(
    site: Site, query: Query, scope: Scope, *, top: int, include_weak: bool, actor: str
) -> list[Match]:
    model, judged = site.claim_encoder(), {*query.confirmed, *query.rejected}
    thresholds = model.card.thresholds
    with site.store.database.read() as session:
        encoder_id = encoders.require(session, model.sha256).id
        check_scope(session, scope)
        examples = [] if query.vector is None else [query.vector]
        examples += _vectors(session, query.confirmed, encoder_id)
        if not examples:
            raise UserError("The encoder has changed since this search began. Start a new one.")
        vector = mean_vector(np.stack(examples))
        near = site.store.index.nearest(session, vector, scope, max(top, CANDIDATES) + len(judged))
        found = [sighting for sighting, _ in near if sighting.id not in judged]
        scores = matching.refined(
            np.reshape([sighting.vector for sighting in found], (-1, len(vector))),
            vector,
            np.reshape(_vectors(session, query.rejected, encoder_id), (-1, len(vector))),
        )
        people = [sighting.link.person_id for sighting, _ in near]
        strong = matching.strong_from([score for _, score in near], people, thresholds)
        matches = []
        for place in np.argsort(-scores, kind="stable")[:top]:
            score = float(scores[place])
            strength: Strength = "possible" if score >= thresholds.possible else "weak"
            if include_weak or strength != "weak":
                seen, strength = Seen.of(found[place]), "strong" if score >= strong else strength
                matches.append(Match(**vars(seen), score=round(score, 4), strength=strength))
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


def _vectors(session: Session, ids: Sequence[int], encoder_id: int) -> list[Floats]:
    current = select(Sighting.vector).where(Sighting.id.in_(ids), Sighting.encoder_id == encoder_id)
    return list(session.scalars(current))
