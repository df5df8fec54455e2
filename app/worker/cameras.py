"""The live cameras of one process, which it claims and gives up as the database says."""

import math
import time
from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.services import feed_states, watches
from app.services.site import Site
from app.worker.camera import LiveCamera
from app.worker.threads import cpu_count
from storage.schema import Feed, Watch
from tracker.live.turns import Turns

CHECK_SECONDS, STOP_SECONDS = 0.5, 8
CAMERAS_PER_PROCESS = 4
"""Until there is a process for each core."""


def shares(session: Session) -> tuple[int, int]:
    """Say how many processes the site's cameras need here, and how many each may take."""
    cameras = session.scalar(select(func.count()).where(~Feed.is_paused)) or 1
    processes = min(math.ceil(cameras / CAMERAS_PER_PROCESS), cpu_count())
    return processes, math.ceil(cameras / processes)


class Cameras:
    def __init__(self, site: Site, only: int | None = None) -> None:
        """Take a share of the cameras that are free, or only the one with this id."""
        self._site, self._only = site, only
        self._cameras: dict[int, LiveCamera] = {}
        self._watches: Sequence[Watch] = ()
        self._turns: Turns | None = None

    def claims(self) -> list[str]:
        return [camera.claim or "" for camera in self._cameras.values()]

    def give_way(self) -> None:
        if self._turns:
            self._turns.give_way()

    def follow(self) -> None:
        site = self._site
        self._cameras = {id_: each for id_, each in self._cameras.items() if each.is_alive()}
        own = select(Feed.camera_id, Feed.claim, Feed.masks)
        own = own.where(Feed.camera_id.in_(self._cameras))
        with site.store.database.read() as session:
            rows = {row.camera_id: row for row in session.execute(own)}
            has_free = bool(self._free_feeds(session))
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
                for feed in (claimed := self._free_feeds(session)):
                    feed_states.claim(session, feed)
            self._cameras = self._cameras | {
                feed.camera_id: LiveCamera(site, feed, turns, lambda: self._watches)
                for feed in claimed
            }

    def stop(self, seconds: float) -> None:
        deadline, cameras = time.monotonic() + seconds, list(self._cameras.values())
        for camera in cameras:
            camera.stop()
        while any(camera.is_alive() for camera in cameras) and time.monotonic() < deadline:
            time.sleep(0.05)

    def _free_feeds(self, session: Session) -> list[Feed]:
        free = feed_states.free_feeds(session, self._cameras, self._only)
        return free and free[: max(0, shares(session)[1] - len(self._cameras))]
