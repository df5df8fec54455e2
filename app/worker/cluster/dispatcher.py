"""Giving Ray a task for each waiting file, and an actor for each free camera."""

import signal
import time
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from app.errors import UserError
from app.services import feed_states
from app.services.indexing import MAX_ATTEMPTS
from app.services.site import Site
from app.worker.cameras import CHECK_SECONDS
from app.worker.cluster import entry
from app.worker.cluster.needs import needs_now
from app.worker.cluster.orders import order_for
from app.worker.cluster.process import STOP_SECONDS
from app.worker.threads import Complaints, log
from storage import jobs
from storage.schema import Job

RETRY_SECONDS = 10

ray.cloudpickle.register_pickle_by_value(entry)  # type: ignore[no-untyped-call]
# By default, a process ends after each task that has a GPU, and its models with it.
_index_file = ray.remote(max_retries=MAX_ATTEMPTS, max_calls=0)(entry.index_file)
_CameraActor = ray.remote(  # type: ignore[call-overload]
    max_concurrency=2,
    scheduling_strategy="SPREAD",
    # An environment of its own also keeps it out of a process that a file has made nice.
    runtime_env={"env_vars": {"OMP_NUM_THREADS": "1"}},
)(entry.CameraActor)


@dataclass
class _Work:
    name: str
    needs: dict[str, Any]
    result: "ray.ObjectRef[entry.Outcome]"
    actor: Any = None
    again_at: float | None = None
    """Once it has ended, when it may be given out anew."""


def _is_due(waiting: _Work | None, needs: dict[str, Any]) -> bool:
    """Withdraw a request for what the cluster no longer has, such as a GPU."""
    if waiting is None:
        return True
    is_too_much = any(waiting.needs[name] > needs[name] for name in ("num_cpus", "num_gpus"))
    if waiting.again_at is not None or not is_too_much:
        return False
    if waiting.actor:
        ray.kill(waiting.actor)
    else:
        # A process that is only interrupted may go on with modules half imported.
        ray.cancel(waiting.result, force=True)
    return True


class Dispatcher:
    def __init__(self, site: Site, only_jobs: Container[int] | None) -> None:
        """With `only_jobs`, it leaves cameras alone and ends at the first failure."""
        self._site, self._only_jobs, self._order = site, only_jobs, order_for(site)
        self._files: dict[int, _Work] = {}
        self._cameras: dict[int, _Work] = {}
        self._unfit: dict[str, str] = {}

    def run(self) -> None:
        complaints, reported = Complaints(), set[str]()
        try:
            while True:
                needs = needs_now(self._site.settings.device, self._unfit)
                for node_id in self._unfit.keys() - reported:
                    log.error(self._unfit[node_id])
                    reported.add(node_id)
                with complaints.about("Looking for work failed"):
                    self._give_out_cameras(needs.camera)
                    self._give_out_files(needs.file)
                time.sleep(CHECK_SECONDS)
                self._collect(self._files)
                self._collect(self._cameras)
        finally:
            self._stop()

    def _give_out_cameras(self, needs: dict[str, Any]) -> None:
        if self._only_jobs is not None:
            return
        with self._site.store.database.read() as session:
            for feed in feed_states.free_feeds(session, ()):
                if _is_due(self._cameras.get(feed.camera_id), needs):
                    actor = _CameraActor.options(**needs).remote()
                    result = actor.run.remote(self._order, feed.camera_id)
                    self._cameras[feed.camera_id] = _Work(feed.camera.name, needs, result, actor)

    def _give_out_files(self, needs: dict[str, Any]) -> None:
        store = self._site.store
        with store.database.read() as session:
            for id_ in jobs.claimable_ids(session):
                is_own = self._only_jobs is None or id_ in self._only_jobs
                if is_own and _is_due(self._files.get(id_), needs):
                    job = session.get_one(Job, id_)
                    is_there = store.media.stamp(job.media_key) is not None
                    result = _index_file.options(**needs).remote(self._order, id_, is_there)
                    self._files[id_] = _Work(job.file_name, needs, result)

    def _collect(self, given: dict[int, _Work]) -> None:
        under_way = {work.result: work for work in given.values() if work.again_at is None}
        for result in ray.wait(list(under_way), num_returns=len(under_way), timeout=0)[0]:
            work = under_way[result]
            work.again_at, work.actor = time.monotonic() + self._settle(work), None
        for id_, work in list(given.items()):
            if work.again_at is not None and time.monotonic() >= work.again_at:
                del given[id_]

    def _settle(self, work: _Work) -> float:
        """Report how it ended, and return the seconds to wait before trying it again."""
        try:
            outcome = ray.get(work.result)
        except RayTaskError as error:
            return self._fail(f"{work.name} could not be started on a node: {error.cause!r}")
        except RayError as error:
            log.warning(f"{work.name} lost its process or its node ({type(error).__name__}).")
            return 0
        if not outcome.has_failed:
            if outcome.message and self._only_jobs is None:
                log.info(outcome.message)
            return 0
        [node] = [node for node in ray.nodes() if node["NodeID"] == outcome.node_id]  # type: ignore[no-untyped-call]
        where = f"node {node['NodeManagerHostname']} ({node['NodeName']})"
        if outcome.is_node_unfit:
            self._unfit[outcome.node_id] = f"The {where} is left out. {outcome.message}"
            return 0
        return self._fail(f"{work.name} failed on the {where}: {outcome.message}")

    def _fail(self, problem: str) -> float:
        if self._only_jobs is not None:
            raise UserError(problem)
        log.error(problem)
        return RETRY_SECONDS

    def _stop(self) -> None:
        """Let cameras close their recordings, and files go back to the queue."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for work in self._cameras.values():
            if work.actor:
                work.actor.stop.remote()
        for work in reversed(self._files.values()):  # Or the next would start as each one stops.
            ray.cancel(work.result)
        results = [work.result for work in (*self._files.values(), *self._cameras.values())]
        ray.wait(results, num_returns=len(results), timeout=STOP_SECONDS - 1)
