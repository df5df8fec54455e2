"""The worker as the server starts it. It stops when its standard input closes."""

import _thread
import contextlib
import os
import signal
import sys
import threading

from app.services.site import Site
from app.settings import load_settings
from app.worker.loop import work_for_ever
from app.worker.threads import log


def _stop_with_server() -> None:
    # The pipe closes however the server ends, `kill -9` included.
    os.read(sys.stdin.fileno(), 1)
    _thread.interrupt_main(signal.SIGTERM)


if __name__ == "__main__":
    # Ctrl-C reaches the whole process group, and a second signal would cut the clean-up short.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_stop_with_server, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        work_for_ever(Site(load_settings(), log.info))
