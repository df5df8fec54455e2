"""The dispatcher's process. It stops when its input closes, and its output says why it gave up."""

import logging
import os
import sys
from contextlib import suppress

from app.errors import EXPECTED
from app.services.site import Site
from app.settings import load_settings
from app.worker.cluster.connecting import connect
from app.worker.threads import log, stop_with_parent


def dispatch(span: list[int]) -> None:
    site = Site(load_settings())
    connect(site.settings.ray_address or "")
    from app.worker.cluster.dispatcher import Dispatcher

    Dispatcher(site, range(span[0], span[1] + 1) if span else None).run()


if __name__ == "__main__":
    stop_with_parent()
    logging.basicConfig(format="%(asctime)s cluster: %(message)s")
    log.setLevel(logging.INFO)
    with os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8") as reason:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Ray prints what the nodes say.
        try:
            with suppress(KeyboardInterrupt):
                dispatch([int(argument) for argument in sys.argv[1:]])
        except EXPECTED as error:
            print(error, file=reason)
