"""The dispatcher's process, as its parent sees it."""

import json
import subprocess
import sys
from contextlib import suppress

from app.errors import UserError

STOP_SECONDS = 8


class Dispatch:
    def __init__(self) -> None:
        """Connecting takes seconds, so it begins before the work is known."""
        command = [sys.executable, "-P", "-m", "app.worker.cluster"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8")

    def begin(self, job_ids: list[int] | None) -> None:
        """Dispatch these jobs, or with None every job and camera."""
        with suppress(OSError):  # If it has ended, `check` says why.
            print(json.dumps(job_ids), file=self._process.stdin, flush=True)

    def check(self) -> None:
        """Raise the reason, if the dispatcher has ended."""
        if self._process.poll() is not None:
            reason = self._process.communicate()[0].strip()
            raise UserError(reason or "The connection to the Ray cluster was lost.")

    def close(self, seconds: float = STOP_SECONDS) -> None:
        if self._process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.communicate(timeout=seconds)
            self._process.kill()
            self._process.wait()
