"""Indexing speed and tracking accuracy, turn about with the off-the-shelf stack."""

import argparse
import json
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import cv2

from app.services.site import Site
from app.settings import Settings
from benchmarks.common import DETECTOR, FOOTAGE, SHARED, crosscam
from tracker.detecting import detect_all
from tracker.pipeline import track
from tracker.video import VideoFile

VIDEOS = ["adl-rundle-6/street.mp4", "pets09/view1.mp4", "intel-room/room.mp4"]


def ours(video: Path, tracks: Path) -> float:
    with tempfile.TemporaryDirectory() as store:
        [result] = crosscam(Path(store), "index", video, "--json")
        crosscam(Path(store), "export-mot", "--camera", video.stem, tracks)
    return result["seconds"]


def peer(python: str, video: Path, tracks: Path) -> float:
    command = [python, SHARED / "yardstick/peer.py", "tuned-botsort", video, tracks, "--fps", "5"]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    return json.loads(output.splitlines()[-1])["seconds"]


def accuracy(video: Path, tracks: Path) -> dict[str, float]:
    from score import read_rows, score

    truth = video.with_suffix(".tracks.txt")
    figures = score([(read_rows(truth), read_rows(tracks))]) if truth.exists() else {}
    return {name: figures[name] for name in ("hota", "idf1") if figures}


def stages(video: Path, site: Site) -> str:
    """Run ever more of the pipeline, and take each stage's processor time from the differences."""
    detector, encoder, tuning = site.detector(), site.encoder(), site.tuning
    file = VideoFile(video)
    detector.prepare(file.height, file.width)
    encoder.prepare()
    cv2.setNumThreads(1)

    def timed(steps: Iterable) -> tuple[float, float]:
        clock, processor = time.perf_counter(), time.process_time()
        deque(steps, 0)
        return time.perf_counter() - clock, time.process_time() - processor

    limit, decoding = timed(file.frames())
    _, detecting = timed(detect_all(file.frames(), detector, tuning))
    _, tracking = timed(track(file.frames(), detector, encoder, tuning))
    return (
        f"decoding alone {limit:.2f} s; core-seconds: decoding {decoding:.1f}, "
        f"detection {detecting - decoding:.1f}, tracking and embedding {tracking - detecting:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", help="the interpreter of an environment that has BoxMOT")
    parser.add_argument("videos", nargs="*", type=Path, default=[FOOTAGE / v for v in VIDEOS])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    site = Site(Settings(detector={"model": str(DETECTOR)}))
    with tempfile.TemporaryDirectory() as scratch:
        our_tracks, peer_tracks = Path(scratch, "ours.txt"), Path(scratch, "peer.txt")
        for video in arguments.videos:
            rounds = [
                (ours(video, our_tracks), peer(arguments.peer_python, video, peer_tracks))
                for _ in range(arguments.rounds)
            ]
            mine, theirs = (median(times) for times in zip(*rounds, strict=True))
            print(f"{video.name}: {theirs / mine:.2f} times as fast")
            print(f"  Crosscam {mine:.2f} s", accuracy(video, our_tracks) or "")
            print(f"  peer     {theirs:.2f} s", accuracy(video, peer_tracks) or "")
            print(f"  {stages(video, site)}", flush=True)


if __name__ == "__main__":
    main()
