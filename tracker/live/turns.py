"""Sharing the processor between cameras."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

SPARE_TURNS = 1
"""Without one, a core idles while its camera waits for the interpreter."""
LONGEST_WAIT_SECONDS = 1.0
"""Other work still takes a step this often, so that it can be stopped."""


class Turns:
    """First come, first served. A plain semaphore would let a busy camera take it straight back."""

    def __init__(self, cores: int) -> None:
        self._free, self._lock = cores + SPARE_TURNS, threading.Lock()
        self._waiting: deque[threading.Event] = deque()
        self._has_room = threading.Event()
        self._has_room.set()

    @contextmanager
    def take(self) -> Iterator[None]:
        called = threading.Event()
        with self._lock:
            self._waiting.append(called)
            self._call()
        called.wait()
        try:
            yield
        finally:
            with self._lock:
                self._free += 1
                self._call()

    def give_way(self) -> None:
        """Wait while the cameras need every core."""
        self._has_room.wait(LONGEST_WAIT_SECONDS)

    def _call(self) -> None:
        if self._free and self._waiting:
            self._free -= 1
            self._waiting.popleft().set()
        if self._free > SPARE_TURNS:
            self._has_room.set()
        else:
            self._has_room.clear()
