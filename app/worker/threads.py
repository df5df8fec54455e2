"""Work that goes on in the background, whatever fails."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import OperationalError

from app.errors import EXPECTED

REMINDER_SECONDS = 60

log = logging.getLogger("app.worker")


class Complaints:
    """Logs a failure and goes on. One that repeats is logged once a minute."""

    def __init__(self) -> None:
        self._quiet_until = 0.0

    @contextmanager
    def about(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + REMINDER_SECONDS
                is_plain = isinstance(error, (*EXPECTED, OSError, OperationalError))
                log.error(f"{what}: {getattr(error, 'orig', error)}", exc_info=not is_plain)


def repeat(
    name: str, step: Callable[[], float | None], seconds: float, stopping: threading.Event
) -> threading.Thread:
    """Run a step again after some seconds, or after as many as it returns."""

    def run() -> None:
        complaints = Complaints()
        while not stopping.is_set():
            wait = None
            with complaints.about(f"{name} failed"):
                wait = step()
            stopping.wait(seconds if wait is None else wait)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread
