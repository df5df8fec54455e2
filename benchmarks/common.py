"""What the benchmarks share: running the real command on a new store, and the yardstick."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

SHARED = Path(__file__).resolve().parents[2] / "shared"
FOOTAGE = SHARED / "footage"
DETECTOR = SHARED / "models" / "yolo11n.pt"
sys.path.append(str(SHARED / "yardstick"))


def command(*arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name("crosscam")), *map(str, arguments)]


def environment(store: Path) -> dict[str, str]:
    """Default settings, with the peer's detector where that is at hand."""
    detector = {"CROSSCAM_DETECTOR__MODEL": str(DETECTOR)} if DETECTOR.exists() else {}
    return detector | os.environ | {"CROSSCAM_DATA_DIR": str(store)}


def crosscam(store: Path, *arguments: object, check: bool = True) -> list[dict]:
    """Run a command, and parse its JSON lines."""
    done = subprocess.run(
        command(*arguments), env=environment(store), stdout=subprocess.PIPE, check=check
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
def running_app(
    store: Path, *options: str, log: IO[bytes] | None = None, under: Sequence[str] = ()
) -> Iterator[int]:
    """Start `streamlit run app/main.py` on a free loopback port, and give that."""
    port = free_port()
    streamlit = [Path(sys.executable).with_name("streamlit"), "run", "app/main.py"]
    with subprocess.Popen(
        [*under, *streamlit, f"--server.port={port}", "--server.headless=true", *options],
        cwd=Path(__file__).resolve().parents[1],
        env=environment(store),
        stderr=log,
    ) as server:
        try:
            while server.poll() is None and not is_listening(port):
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()
