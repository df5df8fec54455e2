"""Indexing speed and tracking accuracy, turn about with the off-the-shelf stack."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import FOOTAGE, SHARED, crosscam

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


def accuracy(video: Path, tracks: Path) -> str:
    from score import read_rows, score

    truth = video.with_suffix(".tracks.txt")
    if not truth.exists():
        return ""
    figures = score([(read_rows(truth), read_rows(tracks))])
    return f", HOTA {figures['hota']}, IDF1 {figures['idf1']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", help="the interpreter of an environment that has BoxMOT")
    parser.add_argument("videos", nargs="*", type=Path, default=[FOOTAGE / v for v in VIDEOS])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        our_tracks, peer_tracks = Path(scratch, "ours.txt"), Path(scratch, "peer.txt")
        for video in arguments.videos:
            rounds = [
                (ours(video, our_tracks), peer(arguments.peer_python, video, peer_tracks))
                for _ in range(arguments.rounds)
            ]
            mine, theirs = (median(times) for times in zip(*rounds, strict=True))
            print(f"{video.name}: {theirs / mine:.2f} times as fast")
            print(f"  Crosscam {mine:.2f} s{accuracy(video, our_tracks)}")
            print(f"  peer     {theirs:.2f} s{accuracy(video, peer_tracks)}", flush=True)


if __name__ == "__main__":
    main()
