"""Work that goes on in the background, whatever fails."""

import _thread
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import OperationalError

from app.errors import EXPECTED

REMINDER_SECONDS = 60
SWITCH_SECONDS = 0.001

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


def cpu_count() -> int:
    """Of the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def start_working() -> None:
    logging.basicConfig(format="%(asctime)s worker: %(message)s")
    log.setLevel(logging.INFO)
    switch_threads_often()


def switch_threads_often() -> None:
    """A commit lets go of the interpreter at each statement, and then has to wait for it."""
    sys.setswitchinterval(SWITCH_SECONDS)


def stop_with_parent() -> None:
    """Interrupt the main thread once standard input closes, as it does even after `kill -9`."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        _thread.interrupt_main(signal.SIGTERM)

    # Ctrl-C reaches the whole process group, and a second signal would cut the clean-up short.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()
