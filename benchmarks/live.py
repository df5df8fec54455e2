"""Live cameras against MediaMTX: how many keep up, how alerts do, and whether anything leaks."""

import argparse
import os
import signal
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
from sqlalchemy import func, select

from app.services import feed_states, feeds, watches
from app.services.query_photos import people_in
from app.services.site import Site
from app.settings import Settings
from benchmarks.common import DETECTOR, FOOTAGE, running_app
from storage.schema import Alert, Outage, Sensitivity, Sighting
from tests.cameras import Publisher, RtspServer, wait_for
from tracker.boxes import to_ltwh
from tracker.sightings import BOX

PETS, PETS_RATE, PETS_FRAMES = FOOTAGE / "pets09", 7, 795
STREET = FOOTAGE / "adl-rundle-6/street.mp4"
MOST_PUBLISHERS = 3
"""They and the server share the cores with Crosscam, so further cameras read the same streams."""


@dataclass
class Rig:
    site: Site
    server: RtspServer
    port: int
    publishers: dict[str, Publisher]
    """By camera."""

    def processes(self) -> dict[str, list[psutil.Process]]:
        own = psutil.Process().children(recursive=True)
        marks = {"worker": "app.worker", "app": "app/main.py"}
        return {n: [p for p in own if mark in " ".join(p.cmdline())] for n, mark in marks.items()}

    def play(self, cameras: list[str], video: Path, skip_seconds: float = 0) -> None:
        path = f"stream{len(self.publishers)}"
        publisher = Publisher(self.server, path, video, skip_seconds=skip_seconds)
        for camera in cameras:
            feeds.add(self.site, camera, feeds.read_address(self.server.url(path)), "benchmark")
            self.publishers[camera] = publisher

    def wait_until_live(self) -> None:
        wait_for(lambda: all(feed.state == "live" for feed in feed_states.states(self.site)), 120)

    def watch(self, view: str, photos: slice, sensitivity=Sensitivity.normal) -> dict[int, tuple]:
        """Watch for each person, with some of their five photos. Map ids to person and photo."""
        from scene import QUERIES_PER_PERSON, queries

        made, numbers = {}, defaultdict(count)
        for person, bgr in queries(PETS / f"{view}.mp4", truth(view)):
            if (photo := next(numbers[person])) in range(QUERIES_PER_PERSON)[photos]:
                crops = people_in(self.site, np.ascontiguousarray(bgr[..., ::-1])).crops[:1]
                terms = watches.Terms(f"{view} {person} {photo}", "", sensitivity)
                made[watches.from_photos(self.site, crops, terms, "benchmark")[0]] = person, photo
        return made


@contextmanager
def rig() -> Iterator[Rig]:
    os.environ.setdefault("CROSSCAM_DETECTOR__MODEL", str(DETECTOR))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["CROSSCAM_DATA_DIR"] = str(scratch / "store")
        site, server = Site(Settings()), RtspServer(scratch).start()
        stack.callback(server.kill)
        site.detector(), site.encoder()
        made = Rig(site, server, stack.enter_context(running_app(scratch / "store")), {})
        yield made
        for publisher in made.publishers.values():
            publisher.stop()


@cache
def truth(view: str) -> np.ndarray:
    from scene import read_truth

    return read_truth(PETS)[view]


def judged_alerts(rig: Rig, view_of: dict[str, str]) -> list[tuple]:
    """List each alert's watch, camera, true person, and seconds of the stream: seen and raised."""
    from scene import owners

    judged = []
    with rig.site.store.database.read() as session:
        for alert in session.scalars(select(Alert)):
            recording, boxes = alert.sighting.recording, np.frombuffer(alert.sighting.boxes, BOX)
            camera, zero = recording.camera.name, rig.publishers[recording.camera.name].started_at
            seconds = recording.started_at.timestamp() - zero + boxes["seconds"]
            frames = np.rint(seconds * PETS_RATE) % PETS_FRAMES + 1
            rows = np.column_stack([frames, np.ones(len(boxes)), to_ltwh(boxes["xyxy"])])
            times = (moment.timestamp() - zero for moment in (alert.seen_at, alert.raised_at))
            judged.append((alert.watch_id, camera, owners(truth(view_of[camera]), rows)[1], *times))
    return judged


def passes(view: str) -> Iterator[tuple[int, float, float, float]]:
    """Yield each pass's person, and its first, first clear and last second, by the truth."""
    from score import iou

    rows = truth(view)
    for person in np.unique(rows[:, 1]):
        own = rows[rows[:, 1] == person]
        for part in np.split(own, np.flatnonzero(np.diff(own[:, 0]) > PETS_RATE) + 1):
            for row in part:  # Clear, as the yardstick's photos are.
                overlaps = iou(row[None, 2:], rows[rows[:, 0] == row[0], 2:])
                if (overlaps > 0.05).sum() == 1 and row[5] > 50 and row[4] > row[5] / 4:
                    yield (
                        int(person),
                        *((f - 1) / PETS_RATE for f in (part[0, 0], row[0], part[-1, 0])),
                    )
                    break


def report_delays(name: str, judged: list[tuple], made: dict, since: dict[str, float]) -> None:
    """`since` is the second of each camera's stream from which it was surely analysed."""
    raised = defaultdict(list)
    for watch, camera, person, seen, at in judged:
        if watch in made and made[watch][0] == person:
            raised[camera, person].append((seen, at))
    delays, length = [], PETS_FRAMES / PETS_RATE
    for person, first, clear, last in passes("view1"):
        for camera, start in since.items():
            for lap in length * np.arange(100):
                # A pass that is under way when the file starts again has no first view.
                own = [at for seen, at in raised[camera, person] if first <= seen - lap <= last]
                if own and first > 0 and lap + first > start:
                    delays.append(min(own) - lap - clear)
    median, worst = np.percentile(delays, [50, 95])
    print(f"First clear view to alert, {name}: median {median:.2f} s, p95 {worst:.2f} s", end="")
    print(f", in {len(delays)} passes; {np.mean(np.array(delays) <= 2):.0%} within 2 s")


def load(rig: Rig, video: Path, streams: int, minutes: float) -> None:
    is_pets, names = video.parent == PETS, [f"camera {n}" for n in range(streams)]
    made = rig.watch("view6", slice(2, 3))
    for first in range(min(streams, MOST_PUBLISHERS)):
        rig.play(names[first::MOST_PUBLISHERS], video, first * (36.7 if is_pets else 4.7))
    rig.wait_until_live()
    time.sleep(10)
    since = {name: time.time() - publisher.started_at for name, publisher in rig.publishers.items()}
    worker, samples, deadline = rig.processes()["worker"], [], time.monotonic() + 60 * minutes
    for process in (*worker, psutil):
        process.cpu_percent()
    while time.monotonic() < deadline:
        time.sleep(2)
        states = feed_states.states(rig.site)
        samples.append([(f.analysed_rate, f.delay_seconds, f.state == "live") for f in states])
    rates, delays, is_live = np.array(samples).T
    each = rates.mean(1)
    print(f"{streams} streams of {video.name} for {minutes:g} min, live {is_live.mean():.1%} of it")
    print(
        f"Frames a second: {each.mean():.2f}, from {each.min():.2f} to {each.max():.2f} by camera"
    )
    halves = [np.percentile(half, 95) for half in np.array_split(delays, 2, 1)]
    print("Delay, p95: {:.2f} s in the first half, {:.2f} s in the second".format(*halves))
    cores = sum(p.cpu_percent() for p in worker) / 100, psutil.cpu_percent() / 100 * os.cpu_count()
    print("Cores in use: {:.2f} by the worker, {:.2f} in all".format(*cores))
    print(f"The worker's memory: {sum(p.memory_full_info().pss for p in worker) / 1e6:.0f} MB")
    with rig.site.store.database.read() as session:
        waits = [(a.raised_at - a.seen_at).total_seconds() for a in session.scalars(select(Alert))]
    if waits:
        print(f"Matching frame to alert: p95 {np.percentile(waits, 95):.2f} s, in {len(waits)}")
    if is_pets:
        judged = judged_alerts(rig, dict.fromkeys(names, "view1"))
        report_delays("photo from the other view", judged, made, since)


def alerts(rig: Rig, sensitivity: Sensitivity) -> None:
    """Each view plays once, with a watch for each of fifty photos from the other."""
    views, length = {"view1": "view6", "view6": "view1"}, PETS_FRAMES / PETS_RATE
    made = {view: rig.watch(other, slice(None), sensitivity) for view, other in views.items()}
    for view in views:
        rig.play([view], PETS / f"{view}.mp4")
    time.sleep(length + 2)
    judged = judged_alerts(rig, {view: view for view in views})
    for view, own in made.items():
        hits = [
            (own[w], p) for w, c, p, seen, _ in judged if c == view and w in own and seen < length
        ]
        found = [len({p for (who, n), p in hits if p == who and n == photo}) for photo in range(5)]
        false = sum(person != who for (who, _), person in hits) / len(own) * 3600 / length
        print(f"{view} live, photos from {views[view]}: {found} of 10 people raise a right alert;")
        print(f"  others raise {false:.1f} per watch and camera-hour")


def soak(rig: Rig, streams: int, minutes: float) -> None:
    """Once a minute the server is killed or frozen for ten seconds, while a page is open."""
    rig.watch("view6", slice(2, 3))
    for first, view in enumerate(("view1", "view6")):
        rig.play([f"camera {n}" for n in range(first, streams, 2)], PETS / f"{view}.mp4")
    rig.wait_until_live()
    slowest = 0.0
    for minute in range(1, round(minutes) + 1):
        deadline = time.monotonic() + 60
        rig.server.kill() if minute % 2 else rig.server.process.send_signal(signal.SIGSTOP)
        time.sleep(10)
        rig.server.start() if minute % 2 else rig.server.process.send_signal(signal.SIGCONT)
        began = time.monotonic()
        rig.wait_until_live()
        slowest = max(slowest, time.monotonic() - began)
        while time.monotonic() < deadline:
            for path in ("live.json", "alerts.json"):
                urlopen(f"http://127.0.0.1:{rig.port}/{path}").read()
            time.sleep(0.5)
        uses = (
            f"{name} {p.memory_info().rss / 1e6:.0f} MB, {p.num_threads()} threads, "
            f"{p.num_fds()} files"
            for name, own in rig.processes().items()
            for p in own
        )
        print(f"Minute {minute}: {'; '.join(uses)}", flush=True)
    with rig.site.store.database.read() as session:
        counts = [session.scalar(select(func.count(t.id))) for t in (Outage, Sighting, Alert)]
    print("{} outage rows, {} sightings, {} alerts".format(*counts))
    print(f"Slowest recovery: {slowest:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=["pets", "street", "alerts", "soak"])
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--sensitivity", type=Sensitivity, default=Sensitivity.normal)
    given = parser.parse_args()
    with rig() as made:
        if given.test == "alerts":
            alerts(made, given.sensitivity)
        elif given.test == "soak":
            soak(made, given.streams, given.minutes)
        else:
            video = PETS / "view1.mp4" if given.test == "pets" else STREET
            load(made, video, given.streams, given.minutes)


if __name__ == "__main__":
    main()
