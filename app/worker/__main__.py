"""The worker as the server starts it. It stops when its standard input closes."""

import contextlib

from app.services.site import Site
from app.settings import load_settings
from app.worker.loop import work_for_ever
from app.worker.threads import log, stop_with_parent

if __name__ == "__main__":
    stop_with_parent()
    with contextlib.suppress(KeyboardInterrupt):
        work_for_ever(Site(load_settings(), log.info))
