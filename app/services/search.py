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
from app.services.metrics import timed_search
from app.services.monochrome_matching import compared_in_grey, grey_vectors, has_monochrome
from app.services.partial_matching import as_whole_bodies, described_by
from app.services.sightings import WITH_PLACE, Seen, check_scope
from app.services.site import Site
from app.services.wording import ago
from reid import matching
from reid.colours import as_grey, is_monochrome
from reid.crops import Floats, Pixels
from reid.encoder import mean_vector
from reid.model_file import Thresholds
from reid.partial import Part, share_of_body
from reid.partial_model import PartModel
from storage import encoders
from storage.columns import now
from storage.schema import IS_LIVE, Event, Link, Sighting
from storage.scope import Scope

CANDIDATES = 100
"""At least this many are ranked, to see how well look-alikes score."""
PART_POOLING, WHOLE_POOLING = 2.0, 0.8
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
    part: Part = Part.whole
    """The most that a photo shows."""
    grey_vector: Floats | None = None
    """Of the photos without their colour, if they show a whole body."""

    @classmethod
    def of_photos(cls, site: Site, crops: Sequence[Pixels], *, as_whole: bool = False) -> "Query":
        encoder, parts = site.encoder(), [Part.whole] * len(crops)
        vectors = encoder.embed(crops)
        if not as_whole and (model := PartModel.of(encoder.model)):
            views = model.views(crops, vectors)
            for vector, crop, view in zip(vectors, crops, views, strict=True):
                if view.part != Part.whole:
                    vector[:] = model.embed(encoder, [(view.cut(crop, view.part), view.part)])[0]
            parts = [view.part for view in views]
        grey = None
        if wholes := [place for place, part in enumerate(parts) if part == Part.whole]:
            greys = encoder.embed([as_grey(crops[place]) for place in wholes])
            mirrored = encoder.embed([crops[place][:, ::-1] for place in wholes])
            vectors[wholes] = matching.steadied(vectors[wholes], mirrored, greys)
            grey = mean_vector(greys)
        # Beside a colour photo, a monochrome one helps only where grey is compared with grey.
        coloured = [place for place, crop in enumerate(crops) if not is_monochrome([crop])]
        used = coloured or list(range(len(crops)))
        most = max((parts[place] for place in used), key=share_of_body)
        return cls(mean_vector(vectors[used]), not coloured, part=most, grey_vector=grey)

    @property
    def matched_part(self) -> Part:
        """A confirmed sighting shows what the photo did not."""
        return Part.whole if self.confirmed else self.part

    def describe_part(self) -> str | None:
        """Say nothing of photos of a whole body."""
        if self.part == Part.whole:
            return None
        if self.confirmed:
            return f"Matched on: {Part.whole}, from the sightings that you confirmed."
        return f"Matched on: {self.part}. The rest is not in view, so matches are less certain."

    def joined_with(self, confirmed: Sequence[Floats]) -> Floats:
        if not (examples := [v for v in (self.vector, *confirmed) if v is not None]):
            raise UserError("The encoder has changed since this search began. Start a new one.")
        return mean_vector(np.stack(examples))


def search(
    site: Site, query: Query, scope: Scope, *, top: int, include_weak: bool, actor: str
) -> list[Match]:
    with timed_search(scope.cameras):
        matches = _ranked(site, query, scope, top, include_weak)
    details = {
        "from_photos": query.vector is not None,
        "part": query.matched_part,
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
    thresholds, part = model.card.thresholds, query.matched_part
    with site.store.database.read() as session:
        encoder_id = encoders.require(session, model.sha256).id
        check_scope(session, scope)
        vector = query.joined_with(_vectors(site, session, query.confirmed, encoder_id))
        count = max(top, CANDIDATES) + len(judged)
        found = [each for each, _ in site.store.index.nearest(session, vector, scope, count)]
        looks = np.reshape([sighting.vector for sighting in found], (-1, len(vector)))
        blended = looks
        if found and part != Part.whole and (parts := PartModel.of(model)):
            by_part = described_by(site, session, parts, found, part)
            looks = blended = matching.pooled(by_part, looks, CANDIDATES, thresholds, PART_POOLING)
            thresholds = parts.card.thresholds[part]
        elif found:
            looks = as_whole_bodies(site, session, found)
            if query.is_monochrome or has_monochrome(session):
                found, looks = _allowing_for_grey(site, session, query, vector, scope, found, looks)
            blended = matching.pooled(looks, looks, CANDIDATES, thresholds, WHOLE_POOLING)
        rejected = _vectors(site, session, query.rejected, encoder_id)
        scores = matching.refined(blended, vector, np.reshape(rejected, (-1, len(vector))))
        strong = _strong_ids(found, looks, vector, thresholds)
        if part != Part.whole:  # A stranger in the same coat stands out from the crowd too.
            strong &= {s.id for s in compress(found, looks @ vector >= thresholds.strong)}
        order = np.argsort(-scores, kind="stable")
        matches = []
        for place in [place for place in order if found[place].id not in judged][:top]:
            score = float(scores[place])
            strength: Strength = "possible" if score >= thresholds.possible else "weak"
            if found[place].id in strong and score >= blended[place] @ vector - 1e-3:
                strength = "strong"  # Unless a rejection has marked it down.
            if include_weak or strength != "weak":
                seen = Seen.of(found[place])
                matches.append(Match(**vars(seen), score=round(score, 4), strength=strength))
    return matches


def _allowing_for_grey(
    site: Site,
    session: Session,
    query: Query,
    vector: Floats,
    scope: Scope,
    found: list[Sighting],
    looks: Floats,
) -> tuple[list[Sighting], Floats]:
    """Add the monochrome sightings that colour kept out of reach, and rank all of them afresh."""
    confirmed = comparable(session, query.confirmed[:CANDIDATES], found[0].encoder_id)
    examples = [] if query.grey_vector is None else [query.grey_vector]
    if not (examples := [*examples, *grey_vectors(site, session, confirmed).values()]):
        return found, looks
    sought, known = mean_vector(np.stack(examples)), {sighting.id for sighting in found}
    near = site.store.index.nearest(session, sought, scope, len(found))
    more = [each for each, _ in near if each.is_monochrome and each.id not in known]
    lacks_colour = query.is_monochrome and all(sighting.is_monochrome for sighting in confirmed)
    # A fixed number are embedded again, so that asking for more results changes no score.
    head = (CANDIDATES + len(query.confirmed) + len(query.rejected)) * lacks_colour
    compared = [each for place, each in enumerate(found) if place < head or each.is_monochrome]
    found, looks = found + more, np.vstack([looks, *(each.vector for each in more)])
    grey = grey_vectors(site, session, compared + more)
    looks = compared_in_grey(found, looks, grey, vector, sought)
    order = np.argsort(-looks @ vector, kind="stable")
    return [found[place] for place in order], looks[order]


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


def _strong_ids(
    found: list[Sighting], looks: Floats, query: Floats, thresholds: Thresholds
) -> set[int]:
    """Only a fixed number count, so that asking for more results changes no strength."""
    order = np.argsort(-looks[:CANDIDATES] @ query, kind="stable")
    best = [found[place] for place in order]
    marks = matching.are_strong(looks[order], [s.link.person_id for s in best], query, thresholds)
    return {sighting.id for sighting in compress(best, marks)}


def _vectors(site: Site, session: Session, ids: Sequence[int], encoder_id: int) -> list[Floats]:
    sightings = comparable(session, ids, encoder_id)
    return list(as_whole_bodies(site, session, sightings)) if sightings else []


def comparable(session: Session, ids: Sequence[int], encoder_id: int) -> Sequence[Sighting]:
    if not ids:
        return []
    wanted = Sighting.id.in_(ids), Sighting.encoder_id == encoder_id
    return session.scalars(select(Sighting).where(*wanted)).all()
