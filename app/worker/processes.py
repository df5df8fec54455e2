"""Spreading one machine's cameras over processes, since each runs Python on one core at a time."""

import contextlib
import time

from app.services import feed_states
from app.services.site import Site
from app.settings import load_settings
from app.worker.cameras import CHECK_SECONDS, STOP_SECONDS, Cameras, shares
from app.worker.supervisor import Supervised
from app.worker.threads import Complaints, log, start_working, stop_with_parent


class MachineCameras:
    """This process takes its share of the cameras, and starts others for the rest."""

    activity = "Starting cameras"

    def __init__(self, site: Site) -> None:
        self._site, self._own = site, Cameras(site)
        self._others: list[Supervised] = []

    def claims(self) -> list[str]:
        if not self._others:
            return self._own.claims()
        with self._site.store.database.read() as session:
            return self._own.claims() + feed_states.recent_claims(session)

    def give_way(self) -> None:
        self._own.give_way()

    def follow(self) -> None:
        with self._site.store.database.read() as session:
            processes, _ = shares(session)
        self._others += [Supervised(__name__) for _ in range(len(self._others) + 1, processes)]
        self._own.follow()

    def stop(self, seconds: float) -> None:
        for other in self._others:
            other.stop()
        self._own.stop(seconds)
        for other in self._others:
            other.wait()


def _run_cameras() -> None:
    cameras, complaints = Cameras(Site(load_settings(), log.info)), Complaints()
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            with complaints.about(f"{MachineCameras.activity} failed"):
                cameras.follow()
            time.sleep(CHECK_SECONDS)
    cameras.stop(STOP_SECONDS)


if __name__ == "__main__":
    stop_with_parent()
    start_working()
    _run_cameras()
