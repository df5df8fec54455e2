"""Kill indexing and export at seeded moments, or fill the disk, and compare with a clean run."""

import argparse
import random
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sqlalchemy import func, select, text

from app.services import cases
from app.services.site import Site
from app.services.verifying import faults_inside
from app.settings import Settings
from benchmarks.common import FOOTAGE, command, crosscam, environment
from storage.media import sha256_of
from storage.schema import Crop, Export, Link, Sighting
from storage.store import Store
from tracker.boxes import iou
from tracker.sightings import BOX, Boxes, interpolate

CASE = "crashes"


def stored(folder: Path) -> list[Boxes]:
    """Return each sighting's boxes, having checked that the store is whole."""
    with closing(Store(folder)) as store, store.database.read() as session:
        assert session.scalar(text("PRAGMA integrity_check")) == "ok"
        assert not session.execute(text("PRAGMA foreign_key_check")).all()
        for key in session.scalars(select(Crop.media_key)):
            assert store.media.path(key).read_bytes().endswith(b"\xff\xd9"), f"{key} is cut short"
        for export in session.scalars(select(Export)):
            assert sha256_of(store.media.path(export.media_key)) == export.sha256
        boxes = [np.frombuffer(packed, BOX) for packed in session.scalars(select(Sighting.boxes))]
        for table in (Link, Crop):
            assert session.scalar(select(func.count(table.sighting_id.distinct()))) == len(boxes)
    return boxes


def cover(boxes: Boxes, others: list[Boxes]) -> np.ndarray:
    """Count, at each detection of one sighting, the sightings that are in the same place."""
    times, counts = boxes["seconds"], np.zeros(len(boxes), int)
    for other in others:
        is_there = iou(interpolate(other, "seconds", times), boxes["xyxy"]).diagonal() > 0.5
        counts += is_there & (times >= other["seconds"][0]) & (times <= other["seconds"][-1])
    return counts


def compare(clean: list[Boxes], found: list[Boxes]) -> Counter[str]:
    """A sighting is lost, or doubled, if a tenth of it is."""
    tally = Counter(expected=len(clean), found=len(found))
    for boxes in clean:
        counts = cover(boxes, found)
        tally["lost"] += int((counts == 0).mean() > 0.1)
        tally["doubled"] += int((counts > cover(boxes, clean)).mean() > 0.1)
    return tally


def killed(store: Path, arguments: list[object], begun: Callable[[], bool], seconds: float) -> bool:
    """Kill a command some time after its work has begun, and say whether it was still running."""
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen(command(*arguments), env=environment(store), **quiet) as process:
        while process.poll() is None and not begun():
            time.sleep(0.01)
        time.sleep(seconds)
        process.kill()
    return process.returncode != 0


@contextmanager
def small_disk(folder: Path) -> Iterator[Path]:
    """This needs root, on Linux."""
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@dataclass
class Trials:
    video: Path
    scratch: Path
    chance: random.Random

    def __post_init__(self) -> None:
        self.clean_store = self.scratch / "clean"
        self.seconds = self.index(self.clean_store)["seconds"]
        self.clean = stored(self.clean_store)

    def index(self, store: Path) -> dict:
        return crosscam(store, "index", self.video, "--json")[0]

    def kill_indexing(self, kills: int) -> Counter[str]:
        """The kills all fall on one import."""
        store, count = Path(tempfile.mkdtemp(dir=self.scratch)), 0
        for _ in range(kills):
            moment = self.chance.uniform(0, self.seconds / 2)
            if not killed(store, ["index", self.video], (store / "media/crops").exists, moment):
                break
            count += 1
            stored(store)
        return self._finish(store) + Counter(kills=count)

    def kill_exports(self, kills: int, sightings: int) -> int:
        """A zip is either absent or whole, and the next export succeeds."""
        store, count = Path(shutil.copytree(self.clean_store, self.scratch / "exports")), 0
        self._make_case(store, sightings)
        folder = store / "media/exports"
        started = time.perf_counter()
        self._export(store, self.scratch / "first.zip").check_returncode()
        seconds = time.perf_counter() - started
        while count < kills:
            file, before = self.scratch / "killed.zip", set(folder.iterdir())
            count += killed(
                store,
                ["export-case", CASE, file],
                lambda before=before: set(folder.iterdir()) != before,
                self.chance.uniform(0, seconds / 2),
            )
            assert len(stored(store)) == len(self.clean)
            assert not file.exists() or not faults_inside(file)
            file.unlink(missing_ok=True)
        self._export(store, file).check_returncode()
        assert not faults_inside(file)
        return count

    def fill_disk(self, room_bytes: int) -> Counter[str]:
        """Index and then export with only this much room, and again with enough."""
        with small_disk(Path(tempfile.mkdtemp(dir=self.scratch), "disk")) as disk:
            store, file = disk / "store", disk.parent / "case.zip"
            stored(store)
            refusals = self._starve(disk, room_bytes, ["index", self.video])
            tally = self._finish(store)
            self._make_case(store, 2)
            refusals += self._starve(disk, room_bytes, ["export-case", CASE, file])
            if not file.exists():
                self._export(store, file).check_returncode()
            assert not faults_inside(file)
        return tally + Counter(refusals=refusals)

    def _starve(self, disk: Path, room_bytes: int, arguments: list[object]) -> bool:
        (filler := disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - room_bytes))
        done = subprocess.run(
            command(*arguments), env=environment(disk / "store"), capture_output=True, text=True
        )
        filler.unlink()
        stored(disk / "store")
        assert "Traceback" not in done.stderr, done.stderr
        assert not done.returncode or re.search("disk is full|No space", done.stderr), done.stderr
        return bool(done.returncode)

    def _finish(self, store: Path) -> Counter[str]:
        assert self.index(store)["status"] in ("indexed", "duplicate")
        with closing(Store(store)) as opened, opened.database.read() as session:
            keys = set(map(opened.media.path, session.scalars(select(Crop.media_key))))
        assert set(store.glob("media/crops/*/*")) == keys, "a file has no row"
        return compare(self.clean, stored(store))

    def _make_case(self, store: Path, sightings: int) -> None:
        site = Site(Settings().model_copy(update={"data_dir": store}))
        with closing(site.store):
            cases.save(site, CASE, range(1, sightings + 1), "", "benchmark")

    def _export(self, store: Path, file: Path) -> subprocess.CompletedProcess[bytes]:
        arguments = command("export-case", CASE, file)
        return subprocess.run(arguments, env=environment(store), stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, nargs="?", default=FOOTAGE / "pets09/view1.mp4")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=40, help="during indexing")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trials, tally = Trials(given.video, Path(scratch), random.Random(given.seed)), Counter()
        while tally["kills"] < given.kills:
            tally += trials.kill_indexing(4)
            print("Indexing so far:", dict(tally), flush=True)
        print("Exports killed:", trials.kill_exports(10, 2))
        for room in (0, 100_000, 400_000, 1_000_000):
            print(f"With {room:,} bytes free:", dict(trials.fill_disk(room)), flush=True)


if __name__ == "__main__":
    main()
