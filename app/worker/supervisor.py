"""Keep a child process alive for as long as this one runs."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

CHECK_SECONDS = 1
STOP_SECONDS = 10


class Supervised:
    def __init__(self, module: str) -> None:
        """The module must stop when its standard input closes."""
        self._module, self._stopping = module, threading.Event()
        self._thread = threading.Thread(target=self._run, name="supervisor", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def wait(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.is_set():
            # -P keeps a folder named `app` in the working directory from standing in for ours.
            command = [sys.executable, "-P", "-m", self._module]
            with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
                while not self._stopping.wait(CHECK_SECONDS) and child.poll() is None:
                    pass
                try:
                    child.communicate(timeout=STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    child.kill()


@contextmanager
def supervised_worker() -> Iterator[None]:
    worker = Supervised("app.worker")
    try:
        yield
    finally:
        worker.stop()
        worker.wait()
