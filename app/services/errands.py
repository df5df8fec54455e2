"""Work on shared media that its caller must not wait long for, since a server may hang."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """An executor's threads would keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="errand", daemon=True).start()
    return future


@dataclass(frozen=True)
class _Errand:
    future: Future[Any]
    began_at: float
    earlier: Future[Any] | None


class Errands:
    """Each name has one errand under way at most, so that none pile up."""

    def __init__(self) -> None:
        self._latest: dict[str, _Errand] = {}
        self._lock = threading.Lock()

    def run(
        self, name: str, work: Callable[[], T], *, patience: float = 0, every: float = 0
    ) -> T | None:
        """Begin the work, unless it is under way or began under `every` seconds ago.

        Wait until `patience` seconds after it began. Then return or raise the outcome of the
        latest errand of this name that has ended, if any has.
        """
        with self._lock:
            errand, now = self._latest.get(name), time.monotonic()
            if errand is None or (errand.future.done() and now - errand.began_at >= every):
                earlier = errand.future if errand else None
                errand = self._latest[name] = _Errand(in_background(work), now, earlier)
        wait([errand.future], max(0, errand.began_at + patience - now))
        ended = errand.future if errand.future.done() else errand.earlier
        return ended.result() if ended else None

    def wait_for(self, name: str, seconds: float) -> None:
        if errand := self._latest.get(name):
            wait([errand.future], seconds)
