"""Running one job, from a file's bytes to stored and linked sightings."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict

from sqlalchemy import exists, func, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from app.services.deleting import empty_discards
from app.services.feed_states import is_running
from app.services.linking import link_pending
from app.services.recordings import (
    discard_unfinished,
    start_recording,
    store_sightings,
    unstored_parts,
)
from app.services.site import Site
from storage import jobs
from storage.encoders import EncoderReplaced
from storage.errors import StoreError, Unavailable, is_disk_full
from storage.schema import Discard, Job, JobStatus, Recording, Sighting
from tracker.pipeline import Step, track
from tracker.sightings import Sighting as Tracked
from tracker.video import Bookmark, UnreadableVideo, VideoFile

HEARTBEAT_SECONDS = 1
MAX_ATTEMPTS = 5
BOOKMARK_SECONDS, WARM_UP_SECONDS = 30, 6
"""Of footage. Tracking starts again a little early, so that it knows who is in view."""
STORING_SECONDS = 5
LINKING_BATCH, LINKING_SECONDS = 100, 300

log = logging.getLogger(__name__)


def see_through(site: Site, job_id: int, on_progress: Callable[[float], None]) -> Job:
    """Run a job here, or follow it if a worker got there first. Return it as it ended."""
    while True:
        with site.store.database.write() as session:
            # Live cameras go first, which only their own worker can see to.
            has_cameras = session.scalar(select(exists().where(is_running())))
            claimed = None if has_cameras else jobs.claim_next(session, job_id)
            job = session.get_one(Job, job_id)
        if claimed:
            run_claimed(site, claimed, on_progress)
        elif job.status in jobs.UNFINISHED:
            on_progress(job.done_seconds)
            time.sleep(HEARTBEAT_SECONDS)
        else:
            return job


def run_claimed(site: Site, job: Job, on_progress: Callable[[float], None] = lambda _: None) -> Job:
    """Return the job as it ended. `on_progress` hears how many seconds of footage are done."""
    site.claim_encoder()
    with suppress(jobs.ClaimLost):
        _Indexing(site, job, on_progress).run()
    with site.store.database.read() as session:
        return session.get_one(Job, job.id)


class _Indexing:
    def __init__(self, site: Site, claimed: Job, on_progress: Callable[[float], None]) -> None:
        self._site, self._claimed, self._on_progress = site, claimed, on_progress
        self._done_seconds, self._started = 0.0, time.perf_counter()
        self._gaps: list[list[float]] = []

    def run(self) -> None:
        try:
            with self._heartbeat():
                self._index()
        except jobs.ClaimLost:
            raise
        except UnreadableVideo as error:
            self._refuse(f"cannot be read: {error}")
        except (KeyboardInterrupt, SystemExit, EncoderReplaced, Unavailable):
            self._put_back()
            raise
        except Exception as error:  # One file's failure must not stop the others.
            if is_disk_full(error):
                self._put_back()
                text = f"The disk is full. {self._claimed.file_name} waits until there is room."
                raise StoreError(text) from error
            log.debug("Indexing failed", exc_info=True)
            self._refuse(f"could not be indexed: {getattr(error, 'orig', error)}")

    def _put_back(self) -> None:
        with suppress(jobs.ClaimLost, OperationalError, Unavailable), self._job() as (_, job):
            job.attempts -= 1
            jobs.release(job, JobStatus.queued)

    def _index(self) -> None:
        site = self._site
        if self._claimed.attempts > MAX_ATTEMPTS:
            raise UnreadableVideo(f"indexing it was cut off {MAX_ATTEMPTS} times")
        video = VideoFile(site.store.media.source(key := self._claimed.media_key))
        loading_started = time.perf_counter()
        detector, encoder = site.detector(), site.encoder()
        detector.prepare(video.height, video.width)
        encoder.prepare()
        self._started += time.perf_counter() - loading_started

        recording = start_recording(site, self._claimed, site.store.media.sha256(key))
        if recording.is_complete:
            self._finish_as_duplicate(recording)
            return
        frames = video.frames()
        if recording.bookmark:
            with site.store.database.read() as session:
                keyframes = session.get_one(Recording, recording.id).seek_table
            frames = video.frames(Bookmark(**recording.bookmark), keyframes or b"")
        with closing(track(frames, detector, encoder, site.tuning)) as steps:
            self._store(recording, video, steps)
        self._finish(recording.id, video)

    def _store(self, recording: Recording, video: VideoFile, steps: Iterator[Step]) -> None:
        """Batches go by the footage, not by the clock, so that each run gives the same people."""
        site, own = self._site, Sighting.recording_id == recording.id
        with site.store.database.read() as session:
            resumed_through = session.scalar(select(func.max(Sighting.end_seconds)).where(own))
        new: list[Tracked] = []
        stored_at, unlinked, linked_at = -math.inf, 0, 0.0
        marked_at = begins = recording.bookmark["seconds"] if recording.bookmark else 0
        for step in steps:
            seconds = step.seconds
            for sighting in step.ended:
                is_past = resumed_through is None or sighting.start > resumed_through
                # These were stored whole, and now only their last frames are seen.
                is_stub = begins and sighting.end < begins + WARM_UP_SECONDS / 2
                if not is_stub:
                    new += [sighting] if is_past else unstored_parts(site, recording, sighting)
            if new and seconds - stored_at >= STORING_SECONDS:
                store_sightings(site, self._claimed, recording, new)
                new, unlinked, stored_at = [], unlinked + len(new), seconds
            if unlinked >= LINKING_BATCH or (unlinked and seconds - linked_at > LINKING_SECONDS):
                link_pending(site, own)
                unlinked, linked_at = 0, seconds
            if not new and step.settled_until - marked_at > BOOKMARK_SECONDS:
                self._mark(recording.id, video, (marked_at := step.settled_until) - WARM_UP_SECONDS)
            self._done_seconds, self._gaps = seconds, video.gaps
            self._on_progress(seconds)
        store_sightings(site, self._claimed, recording, new)
        link_pending(site, own)

    def _mark(self, recording_id: int, video: VideoFile, seconds: float) -> None:
        if bookmark := video.bookmark(seconds):
            with self._job() as (session, job):
                recording = session.get_one(Recording, recording_id)
                recording.bookmark, recording.seek_table = asdict(bookmark), video.keyframes()
                job.attempts = 1  # It is not this part of the file that ends workers.

    def _finish(self, recording_id: int, video: VideoFile) -> None:
        self._done_seconds, self._gaps = video.seconds_read, video.gaps
        with self._job() as (session, job):
            recording = session.get_one(Recording, recording_id)
            recording.frame_count, recording.bookmark = video.frame_count, None
            recording.seek_table, recording.is_complete = video.seek_table(), True
            job.footage_seconds = video.seconds_read
            if losses := video.losses():
                jobs.release(
                    job, JobStatus.partial, f"{job.file_name} was indexed in part: {losses}."
                )
            else:
                jobs.release(job, JobStatus.indexed)

    def _finish_as_duplicate(self, recording: Recording) -> None:
        message = (
            f"{self._claimed.file_name} is already indexed, as {recording.file_name} "
            f"on camera {recording.camera.name}."
        )
        self._give_up(
            JobStatus.duplicate, message, {self._claimed.media_key} - {recording.media_key}
        )

    def _refuse(self, cause: str) -> None:
        """An upload is kept, since the cause may pass and it may be the only copy."""
        self._give_up(JobStatus.refused, f"{self._claimed.file_name} {cause.rstrip('.')}.")

    def _give_up(self, status: JobStatus, message: str, spare_keys: Collection[str] = ()) -> None:
        self._done_seconds = 0
        with self._job() as (session, job):
            discard_unfinished(session, job)
            session.add_all(Discard(media_key=key) for key in spare_keys)
            jobs.release(job, status, message)
        empty_discards(self._site)

    @contextmanager
    def _job(self) -> Iterator[tuple[Session, Job]]:
        """Open a transaction on the job's row, and bring its progress up to date."""
        with self._site.store.database.write() as session:
            job = jobs.renew(session, self._claimed)
            job.done_seconds = done = self._done_seconds
            recording = session.get(Recording, job.recording_id) if job.recording_id else None
            if recording and done > recording.seconds:
                recording.seconds = done
                recording.gaps = [gap for gap in self._gaps if gap[1] <= done] or None
            yield session, job
            job.work_seconds = time.perf_counter() - self._started

    @contextmanager
    def _heartbeat(self) -> Iterator[None]:
        """Beat from a thread, since hashing or converting a model can outlast the lease."""
        stopped = threading.Event()

        def beat() -> None:
            while not stopped.wait(HEARTBEAT_SECONDS):
                with suppress(jobs.ClaimLost, OperationalError, Unavailable), self._job():
                    pass

        thread = threading.Thread(target=beat, name="heartbeat")
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()
