"""The encoders and indexing on this computer's default device, such as a CUDA GPU."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from app.services.site import runtime_options
from app.settings import load_settings
from benchmarks.common import FOOTAGE
from benchmarks.indexing import accuracy, ours
from reid.encoder import Encoder
from reid.model_file import SHIPPED, ModelFile

VIDEOS = ["adl-rundle-6/street.mp4", "pets09/view1.mp4"]
BATCHES, ROUNDS = (1, 16, 256), 21


def time_encoder(name: str) -> None:
    encoder = Encoder(ModelFile.find(name), runtime_options(load_settings(), print))
    for count in BATCHES:
        crops = list(np.random.default_rng(0).integers(0, 256, (count, 160, 64, 3), np.uint8))
        seconds = []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            encoder.embed(crops)
            seconds.append(time.perf_counter() - started)
        print(
            f"{name} ({encoder.runner.description}), {count} at once: {1000 * median(seconds):.1f}"
            f" ms, {count / median(seconds):.0f} crops a second"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*", type=Path, default=[FOOTAGE / v for v in VIDEOS])
    videos = parser.parse_args().videos
    for file in sorted(SHIPPED.glob("*.safetensors")):
        time_encoder(file.stem)
    with tempfile.TemporaryDirectory() as scratch:
        tracks = Path(scratch, "tracks.txt")
        for video in videos:
            print(f"{video.name}: {ours(video, tracks):.2f} s", accuracy(video, tracks), flush=True)


if __name__ == "__main__":
    main()
