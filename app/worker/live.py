"""Everything that goes on beside the jobs: live cameras, their links, alerts and retention."""

import threading
import time
from collections.abc import Sequence
from functools import partial
from types import TracebackType
from typing import Self

from sqlalchemy import select

from app.services import feed_states, feeds, notifying, retention, uploads, watches
from app.services.linking import link_pending
from app.services.live_recordings import finish_abandoned
from app.services.shipping import LEFTOVER_SECONDS, send_leftovers
from app.services.site import Site
from app.worker.camera import LiveCamera
from app.worker.threads import log, repeat
from storage.schema import IS_LIVE, Feed, Sighting, Watch
from tracker.live.turns import Turns

CHECK_SECONDS, TIDY_SECONDS, RETAIN_SECONDS, SEND_SECONDS = 0.5, 3, 30, 0.25
LINK_SECONDS, LINKING_SHARE = 1.0, 0.04
"""Linking takes no more than this share of a core, so that a crowd cannot starve the cameras."""
STOP_SECONDS = 8


class Live:
    def __init__(self, site: Site) -> None:
        self._site, self._stopping = site, threading.Event()
        self._cameras: dict[int, LiveCamera] = {}
        self._watches: Sequence[Watch] = ()
        self._turns: Turns | None = None

    def __enter__(self) -> Self:
        site, stopping = self._site, self._stopping
        feeds.follow_config(site)
        targets = notifying.targets(site)
        self._manager = repeat("Starting cameras", self._follow_feeds, CHECK_SECONDS, stopping)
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
        cameras = list(self._cameras.values())
        for camera in cameras:
            camera.stop()
        while any(camera.is_alive() for camera in cameras) and time.monotonic() < deadline:
            time.sleep(0.05)

    def give_way(self) -> None:
        if self._turns:
            self._turns.give_way()

    def _follow_feeds(self) -> None:
        site = self._site
        self._cameras = {id_: each for id_, each in self._cameras.items() if each.is_alive()}
        with site.store.database.read() as session:
            rows = {
                r[0]: r for r in session.execute(select(Feed.camera_id, Feed.claim, Feed.masks))
            }
            has_free = bool(feed_states.free_feeds(session, self._cameras))
        for id_, camera in self._cameras.items():
            if id_ in rows and rows[id_].claim == camera.claim:
                camera.masks = rows[id_].masks
            else:
                camera.stop()
        if has_free or self._cameras:
            self._watches = watches.active(site)
        if has_free:
            site.encoder().prepare()
            self._turns = turns = self._turns or Turns(site.detector().runner.parallel_calls)
            with site.store.database.write() as session:
                for feed in (claimed := feed_states.free_feeds(session, self._cameras)):
                    feed_states.claim(session, feed)
            self._cameras = self._cameras | {
                feed.camera_id: LiveCamera(site, feed, turns, lambda: self._watches)
                for feed in claimed
            }

    def _link(self) -> float:
        began = time.thread_time()
        link_pending(self._site, Sighting.recording.has(IS_LIVE), seconds=0.01)
        return max(LINK_SECONDS, (time.thread_time() - began) / LINKING_SHARE)

    def _tidy(self) -> None:
        uploads.forget_abandoned(self._site)
        finish_abandoned(self._site, [camera.claim or "" for camera in self._cameras.values()])

    def _send(self, target: notifying.Target) -> float | None:
        is_sent = notifying.send_next(self._site, target)
        if is_sent is False:
            log.warning(f"An alert did not reach {target.label}. It will be tried again.")
            return 1
        return 0 if is_sent else None
