"""What stands in for running jobs and cameras here, when a cluster has them."""

import time
from collections.abc import Callable

from app.errors import UserError
from app.services import feed_states
from app.services.site import Site
from app.worker.cluster.process import Dispatch
from storage import jobs
from storage.schema import Job

FOLLOW_SECONDS, RECONNECT_SECONDS = 0.2, 5


def follow(
    dispatch: Dispatch, site: Site, job_id: int, on_progress: Callable[[float], None]
) -> Job:
    """Return a job as it ended, wherever it ran."""
    while True:
        with site.store.database.read() as session:
            job = session.get_one(Job, job_id)
        if job.status not in jobs.UNFINISHED:
            return job
        dispatch.check()
        on_progress(job.done_seconds)
        time.sleep(FOLLOW_SECONDS)


class ClusterCameras:
    """Keeps a dispatcher running, whatever happens to the cluster."""

    activity = "Using the Ray cluster"

    def __init__(self, site: Site) -> None:
        self._site, self._starts_at = site, 0.0
        self._dispatch: Dispatch | None = None

    def claims(self) -> list[str]:
        with self._site.store.database.read() as session:
            return feed_states.recent_claims(session)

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
            self._dispatch.begin(None)

    def stop(self, seconds: float) -> None:
        if self._dispatch:
            self._dispatch.close(seconds)
