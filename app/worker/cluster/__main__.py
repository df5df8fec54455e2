"""The dispatcher's process. It stops when its input closes, and its output says why it gave up."""

import json
import logging
import os
import signal
import sys
from contextlib import suppress

from app.errors import EXPECTED
from app.services.site import Site
from app.settings import load_settings
from app.worker.cluster.connecting import connect
from app.worker.threads import log, stop_with_parent


def dispatch() -> None:
    site = Site(load_settings())
    connect(site.settings.ray_address or "")
    from app.worker.cluster.dispatcher import Dispatcher

    if line := sys.stdin.readline():
        job_ids = json.loads(line)
        stop_with_parent()
        Dispatcher(site, None if job_ids is None else set(job_ids)).run()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides when this ends.
    logging.basicConfig(format="%(asctime)s cluster: %(message)s")
    log.setLevel(logging.INFO)
    with os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8") as reason:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Ray prints what the nodes say.
        try:
            with suppress(KeyboardInterrupt):
                dispatch()
        except EXPECTED as error:
            print(error, file=reason)
