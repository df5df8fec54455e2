"""Keep a worker process alive for as long as the server runs."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

CHECK_SECONDS = 1
STOP_SECONDS = 10


@contextmanager
def supervised_worker() -> Iterator[None]:
    stopping = threading.Event()

    def supervise() -> None:
        while not stopping.is_set():
            # -P keeps a folder named `app` in the working directory from standing in for ours.
            command = [sys.executable, "-P", "-m", "app.worker"]
            with subprocess.Popen(command, stdin=subprocess.PIPE) as worker:
                while not stopping.wait(CHECK_SECONDS) and worker.poll() is None:
                    pass
                try:
                    worker.communicate(timeout=STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    worker.kill()

    thread = threading.Thread(target=supervise, name="supervisor", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
