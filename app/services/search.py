"""Rank sightings by their likeness to crops of one person."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import select

from app.errors import UserError
from app.services.site import Site
from reid.crops import Pixels
from reid.encoder import mean_vector
from reid.model_file import Thresholds
from storage import encoders
from storage.schema import Camera, Event, Sighting
from storage.scope import Scope

Strength = Literal["strong", "possible", "weak"]


@dataclass(frozen=True)
class Match:
    sighting_id: int
    person_id: int
    camera: str
    start: datetime | None
    end: datetime | None
    """In the camera's zone. Both are None if the recording's start is unknown."""
    score: float
    strength: Strength
    file: str
    start_seconds: float
    end_seconds: float

    def describe_time(self) -> tuple[str, str]:
        """Return the day, and the times of day. Without a start, times count from the file's."""
        if self.start and self.end:
            return f"{self.start:%a %d %b %Y}", f"{self.start:%T} to {self.end:%T %Z}"
        span = f"{_offset(self.start_seconds)} to {_offset(self.end_seconds)}"
        return "Start time unknown", f"{span} in {self.file}"


def search(
    site: Site, crops: Sequence[Pixels], scope: Scope, *, top: int, include_weak: bool, actor: str
) -> list[Match]:
    if scope.after and scope.before and scope.after > scope.before:
        raise UserError("The time range ends before it starts.")
    model = site.claim_encoder()
    thresholds = model.card.thresholds
    query = mean_vector(site.encoder().embed(crops))
    with site.store.database.read() as session:
        encoders.require(session, model.sha256)
        cameras = set(session.scalars(select(Camera.name)))
        if unknown := set(scope.cameras) - cameras:
            known = f"The cameras are: {', '.join(sorted(cameras))}." if cameras else ""
            raise UserError(f"There is no camera named {min(unknown)}. {known}".strip())
        floor = -2 if include_weak else thresholds.possible
        found = site.store.index.nearest(session, query, scope, top, floor)
        matches = [_match(sighting, score, thresholds) for sighting, score in found]
    details = {
        "photos": len(crops),
        "cameras": list(scope.cameras),
        "after": scope.after and scope.after.isoformat(),
        "before": scope.before and scope.before.isoformat(),
        "matches": len(matches),
    }
    with site.store.database.write() as session:
        session.add(Event(actor=actor, action="search", details=details))
    return matches


def caution(matches: Sequence[Match]) -> str | None:
    """Any large archive holds look-alikes, so a list must not pass for a find."""
    if matches and all(match.strength != "strong" for match in matches):
        return (
            "No strong match, so this person may not be in the footage. "
            "Strangers can look as alike as these do: check each one."
        )
    return None


def _match(sighting: Sighting, score: float, thresholds: Thresholds) -> Match:
    recording = sighting.recording
    strength: Strength = "possible" if score >= thresholds.possible else "weak"
    return Match(
        sighting_id=sighting.id,
        person_id=sighting.link.person_id,
        camera=recording.camera.name,
        start=recording.time_at(sighting.start_seconds),
        end=recording.time_at(sighting.end_seconds),
        score=round(score, 4),
        strength="strong" if score >= thresholds.strong else strength,
        file=recording.file_name,
        start_seconds=round(sighting.start_seconds, 3),
        end_seconds=round(sighting.end_seconds, 3),
    )


def _offset(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
