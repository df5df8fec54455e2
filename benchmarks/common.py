"""What the benchmarks share: running the real command on a new store, and the yardstick."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

SHARED = Path(__file__).resolve().parents[2] / "shared"
FOOTAGE = SHARED / "footage"
DETECTOR = SHARED / "models" / "yolo11n.pt"
sys.path.append(str(SHARED / "yardstick"))


def crosscam(store: Path, *arguments: object) -> list[dict]:
    """Run a command with default settings and the peer's detector, and parse its JSON lines."""
    settings = {"CROSSCAM_DETECTOR__MODEL": str(DETECTOR)}
    done = subprocess.run(
        [Path(sys.executable).with_name("crosscam"), *map(str, arguments)],
        env=settings | os.environ | {"CROSSCAM_DATA_DIR": str(store)},
        stdout=subprocess.PIPE,
        check=True,
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running_app(store: Path, log: IO[bytes] | None = None) -> Iterator[int]:
    """Start `streamlit run app/main.py` on a free loopback port, and give that."""
    port = free_port()
    options = [f"--server.port={port}", "--server.headless=true"]
    with subprocess.Popen(
        [Path(sys.executable).with_name("streamlit"), "run", "app/main.py", *options],
        cwd=Path(__file__).resolve().parents[1],
        env=os.environ | {"CROSSCAM_DATA_DIR": str(store)},
        stderr=log,
    ) as server:
        try:
            while server.poll() is None and not is_listening(port):
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()
