"""Everything that goes on beside the jobs: live cameras, their links, alerts and retention."""

import threading
import time
from functools import partial
from types import TracebackType
from typing import Self

from app.services import feeds, notifying, retention, uploads
from app.services.linking import link_pending
from app.services.live_recordings import finish_abandoned
from app.services.shipping import LEFTOVER_SECONDS, send_leftovers
from app.services.site import Site
from app.worker.cameras import CHECK_SECONDS, STOP_SECONDS
from app.worker.cluster.remote import ClusterCameras
from app.worker.processes import MachineCameras
from app.worker.threads import cpu_count, log, repeat
from storage.schema import IS_LIVE, Sighting

TIDY_SECONDS, RETAIN_SECONDS, SEND_SECONDS = 3, 30, 0.25
LINK_SECONDS, LINKING_SHARE_PER_CORE, GREATEST_LINKING_SHARE = 1.0, 0.02, 0.25
"""Of the time. Linking takes a core from the cameras, and holds up every writer."""


class Live:
    def __init__(self, site: Site) -> None:
        self._site, self._stopping = site, threading.Event()
        self.cameras = ClusterCameras(site) if site.settings.ray_address else MachineCameras(site)

    def __enter__(self) -> Self:
        site, stopping = self._site, self._stopping
        feeds.follow_config(site)
        targets = notifying.targets(site)
        follow, name = self.cameras.follow, self.cameras.activity
        self._manager = repeat(name, follow, CHECK_SECONDS, stopping)
        repeat("Linking", self._link, LINK_SECONDS, stopping)
        repeat("Recovering recordings", self._tidy, TIDY_SECONDS, stopping)
        repeat("Retention", partial(retention.retain, site), RETAIN_SECONDS, stopping)
        repeat("Sending the spool", partial(send_leftovers, site), LEFTOVER_SECONDS, stopping)
        repeat("Clearing alerts", partial(notifying.clear_sent, site, targets), 2, stopping)
        for target in targets:  # Each has a thread, so that one that hangs delays no other.
            repeat("Sending alerts", partial(self._send, target), SEND_SECONDS, stopping)
        return self

    def __exit__(self, *_error: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._stopping.set()
        deadline = time.monotonic() + STOP_SECONDS
        self._manager.join(STOP_SECONDS / 2)
        self.cameras.stop(deadline - time.monotonic())

    def _link(self) -> float:
        began = time.thread_time()
        link_pending(self._site, Sighting.recording.has(IS_LIVE), seconds=0.01)
        share = GREATEST_LINKING_SHARE
        if not self._site.settings.ray_address:
            share = min(share, LINKING_SHARE_PER_CORE * cpu_count())
        return max(LINK_SECONDS, (time.thread_time() - began) / share)

    def _tidy(self) -> None:
        uploads.forget_abandoned(self._site)
        finish_abandoned(self._site, self.cameras.claims())

    def _send(self, target: notifying.Target) -> float | None:
        is_sent = notifying.send_next(self._site, target)
        if is_sent is False:
            log.warning(f"An alert did not reach {target.label}. It will be tried again.")
            return 1
        return 0 if is_sent else None
