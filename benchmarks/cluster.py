"""Indexing time with and without Ray, on the same cores, turn about."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.common import FOOTAGE, command, environment
from tests import cluster

VIDEOS = ["pets09/view1.mp4", "pets09/view6.mp4", "adl-rundle-6/street.mp4", "intel-room/room.mp4"]
SAMPLE_SECONDS = 0.5


class Timing(NamedTuple):
    indexing: float
    """The sum of the files' own times, which leave out starting up."""
    whole: float
    processor: float
    sightings: int


def cluster_seconds(ray: cluster.Cluster) -> dict[int, float]:
    """Processor time by process. Ray does not wait for those that end, which loses theirs."""
    seconds = {}
    for process in (process for node in ray.nodes for process in node.processes()):
        with suppress(psutil.NoSuchProcess):
            seconds[process.pid] = sum(process.cpu_times()[:2])
    return seconds


def index(paths: list[Path], ray: cluster.Cluster) -> Timing:
    with tempfile.TemporaryDirectory() as store, ThreadPoolExecutor() as pool:
        variables = environment(Path(store)) | (ray.variables if ray.nodes else {})
        seconds = cluster_seconds(ray)
        clock, before = time.perf_counter(), sum([*os.times()[2:4], *seconds.values()])
        arguments = command("index", *paths, "--json")
        run = pool.submit(subprocess.check_output, arguments, env=variables)
        while not wait([run], SAMPLE_SECONDS).done:
            seconds |= cluster_seconds(ray)
        whole, output = time.perf_counter() - clock, run.result()
        used = sum([*os.times()[2:4], *seconds.values()]) - before
    files = [json.loads(line) for line in output.splitlines()]
    return Timing(sum(f["seconds"] for f in files), whole, used, sum(f["sightings"] for f in files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[FOOTAGE / v for v in VIDEOS])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)  # What one task takes, for every process of both sides.
    timings: dict[str, list[Timing]] = {"alone": [], "Ray": []}
    with cluster.running() as ray:
        index([FOOTAGE / "adl-rundle-6/street.mp4"], ray)  # This converts the models, if need be.
        for _ in range(arguments.rounds):
            timings["alone"].append(index(arguments.paths, ray))
            ray.start_head()
            ray.start_node(len(cores))
            timings["Ray"].append(index(arguments.paths, ray))
            ray.close()
    alone, with_ray = (Timing(*map(median, zip(*runs, strict=True))) for runs in timings.values())
    print(f"Medians of {arguments.rounds} rounds on {len(cores)} cores, alone and with Ray:")
    names = "indexing, s", "whole command, s", "core-seconds", "sightings"
    for name, before, after in zip(names, alone, with_ray, strict=True):
        print(f"  {name:18}{before:7.1f}{after:7.1f}{after / before - 1:+8.1%}")


if __name__ == "__main__":
    main()
