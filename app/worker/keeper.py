"""The thread that stores what one live camera finds, so that no other waits for the database."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy.orm import Session

from app.services import outages, shipping
from app.services.live_recordings import Take, close_sightings, segment_rows, store_take
from app.services.live_sightings import Changes, LiveSightings
from app.services.site import Site
from app.worker.threads import Complaints, log
from reid.crops import Floats
from storage.columns import now
from storage.schema import Camera, Feed, Segment, Watch

COMMIT_SECONDS, NEWCOMER_SECONDS = 2.0, 0.7
MOST_UNSTORED_SECONDS = 300
"""If the store takes nothing for this long, what waits is dropped, so that memory stays flat."""
LAST_ATTEMPTS = 3


@dataclass(frozen=True)
class Pace:
    picture_at: float
    analysed_rate: float
    wanted_rate: float
    delay_seconds: float
    queued_frames: int
    dropped_frames: int

    @property
    def is_behind(self) -> bool:
        return self.analysed_rate < self.wanted_rate


class Keeper:
    def __init__(self, site: Site, feed: Feed, watches: Callable[[], Sequence[Watch]]) -> None:
        self.pace: Pace | None = None
        self.recording_problem: str | None = None
        self._site, self._feed, self._watches = site, feed, watches
        self._takes: deque[tuple[Take, LiveSightings]] = deque()
        self._passers_by: dict[object, Floats] = {}
        self._changes: deque[tuple[float, str | None]] = deque()
        """When the camera went down and why, or with no cause when it came back."""
        self._cause: str | None = outages.NEW
        self._latest: Take | None = None
        self._woken, self._is_finishing = threading.Event(), False

    def add(self, take: Take) -> LiveSightings:
        sightings = LiveSightings(self._site, take.folder, self._passers_by)
        self._takes.append((take, sightings))
        self._latest = take
        self._note(take.origin, None)
        return sightings

    def went_down(self, cause: str) -> None:
        last = self._latest if self._cause is None else None
        self._note(last.origin + last.received_seconds if last else time.time(), cause)

    def wake(self) -> None:
        self._woken.set()

    def finish(self) -> None:
        self._is_finishing = True
        self.wake()

    def run(self) -> None:
        complaints, tried_at, attempts = Complaints(), 0.0, LAST_ATTEMPTS
        stored_at = time.monotonic()
        while attempts:
            self._woken.wait(max(0.05, tried_at + COMMIT_SECONDS - time.monotonic()))
            self._woken.clear()
            is_last, takes = self._is_finishing, self._takes.copy()
            attempts -= is_last
            with complaints.about(f"Storing what {self._feed.camera.name} saw failed"):
                over = [take.is_over for take, _ in takes]  # Read first: all else is then final.
                has_alert = sum(sightings.match(self._watches()) for _, sightings in takes)
                # In a crowd there is always a newcomer, and frames matter more than prompt labels.
                has_time = not (self.pace and self.pace.is_behind)
                has_news = self._changes or (has_time and any(s.has_newcomer() for _, s in takes))
                wait = (
                    0 if has_alert or is_last else NEWCOMER_SECONDS if has_news else COMMIT_SECONDS
                )
                if time.monotonic() - tried_at >= wait:
                    tried_at = time.monotonic()
                    self._commit(list(takes), over, bool(has_alert))
                    stored_at, attempts = tried_at, 0 if is_last else attempts
            if time.monotonic() - stored_at > MOST_UNSTORED_SECONDS:
                for _, sightings in takes:
                    sightings.drop_ended()

    def _note(self, moment: float, cause: str | None) -> None:
        if cause != self._cause:
            self._cause = cause
            self._changes.append((moment, cause))
            log.info(f"{self._feed.camera.name} is {f'down: {cause}' if cause else 'live'}.")

    def _commit(
        self, takes: list[tuple[Take, LiveSightings]], over: list[bool], has_alert: bool
    ) -> None:
        site, changes = self._site, self._changes.copy()
        parts: list[tuple[Take, list[Segment], Changes]] = []
        try:
            for take, sightings in takes:
                parts.append((take, segment_rows(take), sightings.prepare()))
            shipping.send_soon(site, self._feed.camera_id, [take for take, _ in takes])
            # Alerts are followed by their ids, so those must commit in order.
            with site.store.database.write(shared=not has_alert) as session:
                ids = self._store(session, parts, over)
                self._store_state(session, changes, self.recording_problem)
        except Exception as error:
            for _, _, prepared in parts:
                prepared.abandon()
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            with site.store.database.write() as session:
                self._store_state(session, deque(), f"sightings cannot be stored either ({cause})")
            raise
        for (take, segments, prepared), id_, is_over in zip(parts, ids, over, strict=True):
            prepared.succeed()
            take.recording_id = id_
            take.segments_stored += sum(segment.sha256 is not None for segment in segments)
            if is_over:
                self._takes.popleft()
                if id_ is None:
                    site.store.media.delete(take.folder)
        for _ in changes:
            self._changes.popleft()
        if any(over):  # This clears the last segment, on a node where nothing may run afterwards.
            shipping.send_soon(site, self._feed.camera_id, [take for take, _ in takes])

    def _store(
        self, session: Session, parts: list[tuple[Take, list[Segment], Changes]], over: list[bool]
    ) -> list[int | None]:
        if not parts or session.get(Camera, self._feed.camera_id) is None:
            return [None] * len(parts)
        ids: list[int | None] = []
        for (take, segments, prepared), is_over in zip(parts, over, strict=True):
            recording = store_take(self._site, session, self._feed, take, segments, is_over)
            prepared.store(session, recording)
            if is_over:
                close_sightings(session, recording)
            ids.append(recording.id)
        return ids

    def _store_state(
        self, session: Session, changes: deque[tuple[float, str | None]], problem: str | None
    ) -> None:
        feed = session.get(Feed, self._feed.camera_id)
        if feed is None or feed.claim != self._feed.claim:
            return
        feed.heartbeat_at, feed.recording_problem = now(), problem
        if pace := self.pace:
            feed.picture_at = datetime.fromtimestamp(pace.picture_at, UTC)
            feed.analysed_rate, feed.wanted_rate = pace.analysed_rate, pace.wanted_rate
            feed.delay_seconds = pace.delay_seconds
            feed.queued_frames, feed.dropped_frames = pace.queued_frames, pace.dropped_frames
        for unix_time, cause in changes:
            moment = datetime.fromtimestamp(unix_time, UTC)
            if cause:
                outages.begin(session, feed.camera_id, moment, cause)
            else:
                outages.end(session, feed.camera_id, moment)
        if self._is_finishing:
            outages.begin(session, feed.camera_id, now(), outages.NOT_RUNNING)
            feed.claim = None
