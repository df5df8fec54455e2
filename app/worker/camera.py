"""One live camera's threads: one reads and records, one analyses, and one stores."""

import math
import queue
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from app.services import previews, retention
from app.services.feeds import read_address
from app.services.live_recordings import Take
from app.services.live_sightings import LiveSightings
from app.services.site import Site
from app.worker.keeper import Keeper, Pace
from app.worker.threads import log
from storage.schema import Feed, Watch
from tracker.live.backlog import Backlog
from tracker.live.connection import CameraDown, Connection, connect
from tracker.live.origin import with_origins
from tracker.live.recorder import Recorder
from tracker.live.turns import Turns
from tracker.masks import Masks
from tracker.pipeline import LiveStep, track_live

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 5.0
STEADY_SECONDS = 10
"""A connection that lasts this long starts the waits afresh."""
RECORDING_SECONDS = 3600
"""Or up to twice that while people are in view, since the end cuts their sightings."""
DRIFT_SECONDS = 1.5
"""A stream whose clock is this far from the computer's goes on in a new recording."""
PACE_SECONDS = 10
IDLE_PREVIEW_SECONDS = 10


@dataclass
class _Run:
    """One recording, as its reader and its analyser share it."""

    take: Take
    first_second: float
    """Of the connection's own time."""
    masks: Masks
    recorder: Recorder
    backlog: Backlog
    sightings: LiveSightings
    must_end: bool = False
    has_people: bool = False


class LiveCamera:
    def __init__(
        self, site: Site, feed: Feed, turns: Turns, watches: Callable[[], Sequence[Watch]]
    ) -> None:
        self.claim, self.masks = feed.claim, feed.masks
        self._site, self._feed, self._turns = site, feed, turns
        self._keeper, self._stopping = Keeper(site, feed, watches), threading.Event()
        self._runs: queue.SimpleQueue[_Run | None] = queue.SimpleQueue()
        self._previewed_at, self._dropped = -math.inf, 0
        self._threads = [
            threading.Thread(target=work, name=f"camera {feed.camera_id}", daemon=True)
            for work in (self._read, self._analyse, self._keeper.run)
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def is_alive(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def _read(self) -> None:
        wait = FIRST_WAIT_SECONDS
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                with connect(read_address(self._feed.address), self._stopping) as connection:
                    self._record(connection)
            except CameraDown as error:
                self._keeper.went_down(str(error))
            except Exception as error:  # Its message is left out, since it may hold the address.
                log.error(
                    "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])
                )
                self._keeper.went_down(f"reading it failed ({type(error).__name__})")
            if time.monotonic() - began > STEADY_SECONDS + LONGEST_WAIT_SECONDS:
                wait = FIRST_WAIT_SECONDS
            self._stopping.wait(wait)
            wait = min(2 * wait, LONGEST_WAIT_SECONDS)
        self._runs.put(None)

    def _record(self, connection: Connection) -> None:
        run = None
        try:
            for picture, origin in with_origins(connection.pictures):
                if run and picture.is_key and self._is_due_to_end(run, picture.seconds, origin):
                    run.take.received_seconds = picture.seconds - run.first_second
                    self._end(run)
                    run = None
                run = run or self._begin(connection, picture.seconds, origin)
                own = replace(picture, seconds=max(picture.seconds - run.first_second, 0))
                run.recorder.write(own)
                run.take.received_seconds = max(run.take.received_seconds, own.seconds)
                self._keeper.recording_problem = run.recorder.problem
                run.backlog.put(own)
        finally:
            if run:
                self._end(run)

    def _is_due_to_end(self, run: _Run, seconds: float, origin: float) -> bool:
        has_drifted = abs(origin + run.first_second - run.take.origin) > DRIFT_SECONDS
        is_long = seconds - run.first_second >= RECORDING_SECONDS * (1 + run.has_people)
        return has_drifted or is_long or run.must_end or run.masks != self.masks

    def _begin(self, connection: Connection, seconds: float, origin: float) -> _Run:
        site, masks = self._site, self.masks
        take = Take(origin + seconds, is_masked=bool(masks))
        has_room = partial(retention.has_room_to_record, site)
        recorder = Recorder(connection.stream, site.store.media.path(take.folder), has_room)
        take.segments = recorder.segments
        backlog = Backlog(connection.coding, site.tuning.frames_per_second)
        self._runs.put(run := _Run(take, seconds, masks, recorder, backlog, self._keeper.add(take)))
        return run

    def _end(self, run: _Run) -> None:
        run.recorder.close()
        run.backlog.close()

    def _analyse(self) -> None:
        while run := self._runs.get():
            try:
                self._track(run)
            except Exception:
                log.exception(f"Analysing {self._feed.camera.name} failed.")
                run.must_end = True
                run.backlog.wait_until_closed()
            run.take.is_over = True
            self._keeper.wake()
        self._keeper.finish()
        previews.withdraw(self._site, self._feed.camera_id)

    def _track(self, run: _Run) -> None:
        site, take, first_size = self._site, run.take, None
        marks: deque[tuple[float, int, int]] = deque()
        with closing(run.backlog.frames(self._turns)) as frames:
            steps = track_live(frames, site.detector(), site.encoder(), site.tuning, run.masks)
            for count, step in enumerate(steps):
                if frame := step.frame:
                    size = frame.picture.height, frame.picture.width
                    run.must_end |= size != (first_size := first_size or size)
                    run.has_people = bool(step.in_view)
                    take.note_analysed(frame)
                    marks.append((frame.seconds, count, run.backlog.slots_offered))
                    self._keeper.pace = self._pace(run, marks)
                    self._preview(run, step)
                if step.unfinished or step.ended:
                    run.sightings.report(step.unfinished, step.ended)
                    self._keeper.wake()

    def _pace(self, run: _Run, marks: deque[tuple[float, int, int]]) -> Pace:
        while len(marks) > 2 and marks[-1][0] - marks[0][0] > PACE_SECONDS:
            marks.popleft()
        seconds, analysed, offered = (
            new - old for new, old in zip(marks[-1], marks[0], strict=True)
        )
        taken_at = run.take.origin + run.take.analysed_seconds
        # A frame or two that wait at one end of the span are no sign of overload.
        wanted = offered if offered > analysed + 3 else analysed
        per_second = 1 / seconds if seconds else 0
        delay = max(0, time.time() - taken_at)
        dropped, queued = run.backlog.tally()
        self._dropped += dropped
        rates = analysed * per_second, wanted * per_second
        return Pace(taken_at, *rates, delay, queued, self._dropped)

    def _preview(self, run: _Run, step: LiveStep) -> None:
        is_due = time.monotonic() - self._previewed_at > IDLE_PREVIEW_SECONDS
        if step.frame and (is_due or previews.are_wanted(self._site)):
            boxes = [(run.sightings.id_of(key), xyxy) for key, xyxy in step.in_view]
            taken_at = run.take.origin + step.frame.seconds
            previews.publish(self._site, self._feed.camera_id, step.frame, taken_at, boxes)
            self._previewed_at = time.monotonic()
