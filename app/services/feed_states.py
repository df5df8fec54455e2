"""How each live camera is doing, and which worker has it."""

import uuid
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, and_, func, select
from sqlalchemy.orm import Session

from app.services import outages
from app.services.feeds import read_address
from app.services.site import Site
from app.services.wording import full_time
from storage.columns import now
from storage.schema import Camera, Feed, Outage

LEASE, GRACE = timedelta(seconds=5), timedelta(minutes=1)
SILENCE = timedelta(seconds=12)
"""With no analysed picture for this long, a camera is down whatever else is known."""
FULL_RATE_SHARE = 0.9

State = Literal["live", "connecting", "down", "paused"]


@dataclass(frozen=True)
class FeedState:
    camera_id: int
    name: str
    address: str
    """Without its password."""
    state: State
    cause: str | None
    picture_at: datetime | None
    analysed_rate: float
    wanted_rate: float
    delay_seconds: float
    queued_frames: int
    dropped_frames: int
    recording_problem: str | None
    masks: list[list[float]]
    is_from_config: bool

    @property
    def is_overloaded(self) -> bool:
        return self.state == "live" and self.analysed_rate < FULL_RATE_SHARE * self.wanted_rate

    def describe(self, zone: ZoneInfo) -> str:
        if self.state == "live":
            short = f" of {self.wanted_rate:.1f}" if self.is_overloaded else ""
            text = (
                f"Live, {self.analysed_rate:.1f}{short} frames/s, {self.delay_seconds:.1f} s late"
            )
            text += ", overloaded" * self.is_overloaded
            return text + (f". Not recording: {p}" if (p := self.recording_problem) else "")
        text = f"Down: {self.cause}" if self.state == "down" else self.state.capitalize()
        last = self.picture_at and full_time(self.picture_at.astimezone(zone))
        return f"{text}. Last picture: {last}" if last else text


def is_running() -> ColumnElement[bool]:
    return and_(Feed.claim.is_not(None), func.coalesce(Feed.heartbeat_at > now() - LEASE, False))


def states(site: Site) -> list[FeedState]:
    with site.store.database.read() as session:
        ongoing = {o.camera_id: o for o in session.scalars(select(Outage).filter_by(ended_at=None))}
        feeds = session.scalars(select(Feed).join(Camera).order_by(Camera.name))
        return [_state(feed, ongoing.get(feed.camera_id)) for feed in feeds]


def free_feeds(session: Session, busy: Collection[int], only: int | None = None) -> list[Feed]:
    """List the cameras that wait for a worker, less those that this one is still busy with."""
    free = select(Feed).where(~Feed.is_paused, ~is_running(), Feed.camera_id.not_in(busy))
    return list(session.scalars(free if only is None else free.filter_by(camera_id=only)))


def recent_claims(session: Session) -> list[str]:
    """Their processes may only be waiting for the database, so their recordings are left open."""
    claims = session.scalars(select(Feed.claim).where(Feed.heartbeat_at > now() - GRACE))
    return list(filter(None, claims))


def claim(session: Session, feed: Feed) -> None:
    if feed.heartbeat_at and now() - feed.heartbeat_at > LEASE:
        is_down = outages.current(session, feed.camera_id) is not None
        since = feed.heartbeat_at if is_down else feed.picture_at or feed.heartbeat_at
        outages.begin(session, feed.camera_id, since, outages.NOT_RUNNING)
    outages.begin(session, feed.camera_id, now(), outages.NEW)
    feed.claim, feed.heartbeat_at = uuid.uuid4().hex, now()


def _state(feed: Feed, outage: Outage | None) -> FeedState:
    state: State = "live"
    cause = outage.cause if outage else None
    if feed.is_paused:
        state = "paused"
    elif outage and cause == outages.NEW and now() - outage.started_at < 2 * SILENCE:
        state = "connecting"
    elif feed.heartbeat_at is None or now() - feed.heartbeat_at > SILENCE:
        state, cause = "down", "no worker is running it, or the store cannot be written"
    elif cause:
        state = "down"
    elif feed.picture_at is None or now() - feed.picture_at > SILENCE:
        state, cause = "down", "none of its pictures is analysed"
    return FeedState(
        camera_id=feed.camera_id,
        name=feed.camera.name,
        address=str(read_address(feed.address)),
        state=state,
        cause=cause,
        picture_at=feed.picture_at,
        analysed_rate=feed.analysed_rate,
        wanted_rate=feed.wanted_rate,
        delay_seconds=feed.delay_seconds,
        queued_frames=feed.queued_frames,
        dropped_frames=feed.dropped_frames,
        recording_problem=feed.recording_problem,
        masks=feed.masks,
        is_from_config=feed.is_from_config,
    )
