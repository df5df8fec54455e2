"""When each camera has footage, because "not seen" differs from "not watched"."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Select, select

from app.services import feed_states
from app.services.site import Site
from app.services.wording import count_of, duration
from storage import jobs
from storage.schema import CLOCK_OFFSET, Camera, Job, JobStatus, Outage, Recording
from storage.scope import Scope
from storage.timeline import stretches

SHORTEST_GAP_SECONDS = 2.0
GAPS_WORDED = 4
UNREAD_LENGTH_SECONDS = 86400
"""How long a file that cannot be opened may have been."""

Span = tuple[float, float]
"""Unix times."""


@dataclass
class Lane:
    camera: str
    watched: list[Span] = field(default_factory=list)
    gaps: list[Span] = field(default_factory=list)
    untimed_seconds: float = 0
    """Of footage whose start is unknown."""
    waiting_files: int = 0
    damaged_files: int = 0
    refused_files: int = 0
    outages: list[tuple[Span, str]] = field(default_factory=list)
    is_masked: bool = False
    is_down: bool = False
    """At the end of the range, which is now."""

    @property
    def watched_seconds(self) -> float:
        return sum(end - start for start, end in self.watched)

    def describe(self, zone: ZoneInfo) -> str:
        facts = [f"{duration(self.watched_seconds)} of footage"] if self.watched else []
        if self.untimed_seconds:
            facts.append(f"{duration(self.untimed_seconds)} with an unknown start")
        if self.gaps:
            spans = [
                describe_span(gap, zone) + self._cause(gap) for gap in self.gaps[-GAPS_WORDED:]
            ]
            more = len(self.gaps) - len(spans)
            lead = "otherwise " if self.untimed_seconds else ""
            facts.append(
                f"{lead}no footage {', '.join(spans)}{f' and {more} earlier' if more else ''}"
            )
        for count, state in (
            (self.waiting_files, "still to be indexed"),
            (self.damaged_files, "indexed only in part"),
            (self.refused_files, "refused"),
        ):
            if count:
                facts.append(f"{count_of(count, 'file')} {state}")
        facts += ["part of the picture masked"] * self.is_masked + ["down now"] * self.is_down
        return "; ".join(facts) or "no footage"

    def _cause(self, gap: Span) -> str:
        shared = ((min(end, gap[1]) - max(start, gap[0]), c) for (start, end), c in self.outages)
        seconds, cause = max(shared, default=(0, ""))
        return f" ({cause})" if seconds > 0 else ""


@dataclass(frozen=True)
class Watched:
    span: Span | None
    """The range asked for, with open ends closed where the footage ends."""
    lanes: list[Lane]

    def summary(self, zone: ZoneInfo) -> str:
        seconds = sum(lane.watched_seconds + lane.untimed_seconds for lane in self.lanes)
        cameras = sum(bool(lane.watched or lane.untimed_seconds) for lane in self.lanes)
        when = f", {describe_span(self.span, zone)}" if self.span else ""
        text = f"Searched {duration(seconds)} of footage from {count_of(cameras, 'camera')}{when}."
        if blind := sum(bool(lane.gaps) for lane in self.lanes):
            text += f" Not watched throughout: {count_of(blind, 'camera')}."
        if down := sum(lane.is_down for lane in self.lanes):
            text += f" Down or paused now: {count_of(down, 'camera')}."
        if masked := sum(lane.is_masked for lane in self.lanes):
            text += f" Partly masked: {count_of(masked, 'camera')}."
        if waiting := sum(lane.waiting_files for lane in self.lanes):
            text += f" Still to be indexed: {count_of(waiting, 'file')}."
        if failed := sum(lane.damaged_files + lane.refused_files for lane in self.lanes):
            text += f" Damaged or refused: {count_of(failed, 'file')}."
        return text


def watched(site: Site, scope: Scope) -> Watched:
    lanes: dict[str, Lane] = {}
    spans: dict[str, list[Span]] = defaultdict(list)
    masked: dict[str, list[Span]] = defaultdict(list)
    clock = CLOCK_OFFSET, Recording.started_at, Recording.time_scale
    extent = Recording.seconds, Recording.gaps, Recording.holes
    recordings: Select[*tuple[Any, ...]] = select(Camera.name, *clock, *extent).join_from(
        Camera, Recording
    )
    recordings = recordings.add_columns(Recording.is_masked)
    if scope.cameras:
        recordings = recordings.where(Camera.name.in_(scope.cameras))
    troubled = Job.status.in_([*jobs.UNFINISHED, JobStatus.partial, JobStatus.refused])
    with site.store.database.read() as session:
        for row in session.connection().execute(recordings):
            name, offset, start, scale, seconds, gaps, holes, is_masked = row
            lane = lanes.get(name) or lanes.setdefault(name, Lane(name))
            for first, last in stretches(seconds, [*(gaps or ()), *(holes or ())]):
                if start is None:
                    lane.untimed_seconds += (last - first) * scale
                else:
                    origin = start.timestamp() + offset
                    spans[name].append((origin + first * scale, origin + last * scale))
                    masked[name] += spans[name][-1:] * is_masked
        offsets = dict(session.execute(select(Camera.name, Camera.clock_offset_seconds)).all())
        for job in session.scalars(select(Job).where(troubled)):
            name, status = job.camera_name, job.status
            if status == JobStatus.refused and _is_outside(job, offsets.get(name, 0), scope):
                continue
            lane = lanes.setdefault(name, Lane(name))
            lane.waiting_files += status in jobs.UNFINISHED
            lane.damaged_files += status == JobStatus.partial
            lane.refused_files += status == JobStatus.refused
    present = _add_live_cameras(site, scope, lanes, spans)
    chosen = [lanes[name] for name in sorted(lanes) if not scope.cameras or name in scope.cameras]
    edges = [edge for lane in chosen for span in spans[lane.camera] for edge in span]
    footage_end = max(edges, default=0)
    edges += [moment.timestamp() for moment in (scope.after, scope.before) if moment] + present
    if not edges:
        return Watched(None, chosen)
    first = scope.after.timestamp() if scope.after else min(edges)
    last = scope.before.timestamp() if scope.before else max(edges)
    last = min([last, *(max(moment, footage_end, first) for moment in present)])
    for lane in chosen:
        lane.watched, lane.gaps = _within(spans[lane.camera], first, last)
        lane.is_masked = bool(_within(masked[lane.camera], first, last)[0])
    _add_outages(site, chosen, (first, last))
    return Watched((first, last), chosen)


def _add_live_cameras(
    site: Site, scope: Scope, lanes: dict[str, Lane], spans: dict[str, list[Span]]
) -> list[float]:
    """Even one that has never answered gets a lane. With any, return the present as an edge."""
    moment = time.time()
    feeds = [f for f in feed_states.states(site) if not scope.cameras or f.name in scope.cameras]
    for feed in feeds:
        lane = lanes.setdefault(feed.name, Lane(feed.name))
        reaches_now = scope.before is None or scope.before.timestamp() >= moment
        lane.is_down = reaches_now and feed.state != "live"
        if feed.state == "live" and feed.picture_at:  # The store is a second or two behind.
            spans[feed.name].append((feed.picture_at.timestamp(), moment))
    return [moment] if feeds else []


def _add_outages(site: Site, lanes: list[Lane], span: Span) -> None:
    first, last = (datetime.fromtimestamp(edge, UTC) for edge in span)
    during = Outage.started_at < last, Outage.ended_at.is_(None) | (Outage.ended_at > first)
    by_name = {lane.camera: lane for lane in lanes}
    listed = select(Camera.name, Outage.started_at, Outage.ended_at, Outage.cause).join(Outage)
    with site.store.database.read() as session:
        for name, start, end, cause in session.execute(listed.where(*during)):
            if name in by_name:
                by_name[name].outages.append(
                    ((start.timestamp(), (end or last).timestamp()), cause)
                )


def describe_span(span: Span, zone: ZoneInfo) -> str:
    start, end = (datetime.fromtimestamp(edge, zone) for edge in span)
    until = f"{end:%T}" if end.date() == start.date() else f"{end:%d %b %Y %T}"
    changed = f" {start:%Z}" if start.utcoffset() != end.utcoffset() else ""
    return f"{start:%d %b %Y %T}{changed} to {until} {end:%Z}"


def _is_outside(job: Job, offset: float, scope: Scope) -> bool:
    if job.started_at is None:
        return False
    start = job.started_at + timedelta(seconds=offset)
    end = start + timedelta(seconds=job.footage_seconds or UNREAD_LENGTH_SECONDS)
    is_later = scope.before is not None and start > scope.before
    return is_later or (scope.after is not None and end < scope.after)


def _within(spans: list[Span], first: float, last: float) -> tuple[list[Span], list[Span]]:
    """Return what the spans cover of a range, and what they leave."""
    covered: list[Span] = []
    for start, end in sorted(spans):
        start, end = max(start, first), min(end, last)
        if start > end:
            continue
        if covered and start - covered[-1][1] < SHORTEST_GAP_SECONDS:
            covered[-1] = covered[-1][0], max(end, covered[-1][1])
        else:
            covered.append((start, end))
    edges = [first, *(edge for span in covered for edge in span), last]
    between = zip(edges[::2], edges[1::2], strict=True)
    return covered, [gap for gap in between if gap[1] - gap[0] >= SHORTEST_GAP_SECONDS]
