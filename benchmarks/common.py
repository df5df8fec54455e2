"""What the benchmarks share: running the real command on a new store, and the yardstick."""

import json
import os
import subprocess
import sys
from pathlib import Path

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
