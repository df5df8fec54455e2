"""The dispatcher's process, as the worker and `crosscam index` see it."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from app.errors import UserError
from app.services import feed_states
from app.services.site import Site
from app.worker.cameras import STOP_SECONDS
from storage import jobs
from storage.schema import Job

FOLLOW_SECONDS, RECONNECT_SECONDS = 0.2, 5
GRACE = timedelta(minutes=1)
"""An actor may only be waiting for the database, so its recording is left open for this long."""


class Dispatch:
    def __init__(self, job_ids: Sequence[int] = ()) -> None:
        """Dispatch these jobs, or with none every job and camera."""
        # Jobs queued together have close ids, and a list of them could overflow the command line.
        span = [str(min(job_ids)), str(max(job_ids))] if job_ids else []
        command = [sys.executable, "-P", "-m", "app.worker.cluster", *span]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def check(self) -> None:
        """Raise the reason, if the dispatcher has ended."""
        if self._process.poll() is not None:
            reason = self._process.communicate()[0].decode().strip()
            raise UserError(reason or "The connection to the Ray cluster was lost.")

    def see_through(self, site: Site, job_id: int, on_progress: Callable[[float], None]) -> Job:
        """Follow a job wherever it runs, and return it as it ended."""
        while True:
            with site.store.database.read() as session:
                job = session.get_one(Job, job_id)
            if job.status not in jobs.UNFINISHED:
                return job
            self.check()
            on_progress(job.done_seconds)
            time.sleep(FOLLOW_SECONDS)

    def close(self, seconds: float = STOP_SECONDS) -> None:
        if self._process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.communicate(timeout=seconds)
            self._process.kill()
            self._process.wait()


class ClusterCameras:
    """Takes the place of a worker's own cameras, and keeps a dispatcher running."""

    activity = "Using the Ray cluster"

    def __init__(self, site: Site) -> None:
        self._site, self._starts_at = site, 0.0
        self._dispatch: Dispatch | None = None

    def claims(self) -> list[str]:
        with self._site.store.database.read() as session:
            return feed_states.claims_renewed_within(session, GRACE)

    def give_way(self) -> None:
        """No camera needs this process's cores."""

    def follow(self) -> None:
        if self._dispatch:
            try:
                self._dispatch.check()
            except UserError:
                self._dispatch, self._starts_at = None, time.monotonic() + RECONNECT_SECONDS
                raise
        elif time.monotonic() >= self._starts_at:
            self._dispatch = Dispatch()

    def stop(self, seconds: float) -> None:
        if self._dispatch:
            self._dispatch.close(seconds)
