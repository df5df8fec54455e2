"""What storing costs in PostgreSQL: a sighting's time and bytes, and a camera's share of writing.

It adds rows, so run it last on the database that `benchmarks.search` has filled.
"""

import argparse
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from sqlalchemy import select, text
from sqlalchemy.orm import Session

from app.services import feeds
from app.services.linking import link_pending
from app.services.recordings import add_sightings
from app.services.site import Site
from app.settings import DetectorSettings, Settings
from app.worker.live import Live
from benchmarks.common import DETECTOR, FOOTAGE
from benchmarks.search import clustered_vectors
from storage import encoders
from storage.schema import Crop, Link, Recording, Sighting
from tracker.sightings import BOX

SIGHTINGS, CROPS, BOXES, LIVE_SECONDS = 500, 6, 50, 40
MIDDLE = 500
"""A recording with a full window of sightings on either side, for linking to read."""
SIZES = text(
    "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables "
    "WHERE relname IN ('sightings', 'search_vectors', 'crops', 'links', 'people')"
)


def store_sightings(site: Site) -> None:
    """Each has a transaction of its own. Open ones stay out of the graph, which shows its cost."""
    database, random = site.store.database, np.random.default_rng(1)
    dimensions = site.encoder_file.card.architecture.dimensions
    vectors = np.split(next(clustered_vectors(2 * SIGHTINGS, dimensions)), 2)
    for is_open, own in zip((False, True), vectors, strict=True):
        with database.read() as session:
            before = dict(session.execute(SIZES).all())
            log_place = session.scalar(text("SELECT pg_current_wal_insert_lsn()"))
        times = []
        for vector in own:
            boxes = random.bytes(BOXES * BOX.itemsize)
            sighting = Sighting(start_seconds=0, end_seconds=10, vector=vector, boxes=boxes)
            sighting.is_open = is_open
            sighting.crops = [
                Crop(seconds=0, quality=1, media_key=random.bytes(32).hex(), vector=vector)
                for _ in range(CROPS)
            ]
            started = time.perf_counter()
            with database.write() as session:
                encoder = encoders.require(session, site.encoder_file.sha256)
                add_sightings(session, session.get_one(Recording, MIDDLE), encoder.id, [sighting])
            times.append(1000 * (time.perf_counter() - started))
        with database.read() as session:
            grown = {
                name: (size - before[name]) // SIGHTINGS for name, size in session.execute(SIZES)
            }
            logged = text("SELECT pg_current_wal_insert_lsn() - CAST(:place AS pg_lsn)")
            log_bytes = session.scalar(logged, {"place": log_place}) // SIGHTINGS
        print(
            f"{'Outside' if is_open else 'Into'} the graph: median {np.median(times):.1f} ms, "
            f"p95 {np.percentile(times, 95):.1f} ms; {sum(grown.values())} bytes {grown}; "
            f"{log_bytes} bytes of log"
        )


def link_some(site: Site) -> None:
    with site.store.database.read() as session:
        waiting = session.scalars(select(Link.sighting_id).filter_by(is_stale=True)).all()
    for count in (1, 1, 10, 100):
        started, ids, waiting = time.perf_counter(), waiting[-count:], waiting[:-count]
        link_pending(site, Sighting.id.in_(ids))
        print(f"Linking {count} at once: {1000 * (time.perf_counter() - started):.0f} ms")


def run_a_camera(site: Site, video: Path) -> None:
    """Over a whole site, the turns that are not shared must fit into the time there is."""
    database, held = site.store.database, defaultdict(list)
    write = database.write

    @contextmanager
    def timed(*, shared: bool = False) -> Iterator[Session]:
        with write(shared=shared) as session:
            started = time.perf_counter()
            yield session
        name = threading.current_thread().name + " (shared)" * shared
        held[name].append(time.perf_counter() - started)

    feeds.add(site, "live", video, "benchmark")
    site.detector(), site.encoder().prepare()
    with Live(site):
        time.sleep(LIVE_SECONDS / 4)
        database.write = timed
        time.sleep(LIVE_SECONDS)
        database.write = write
    for name, times in held.items():
        print(
            f"{name}: {len(times) / LIVE_SECONDS:.2f} transactions a second, median "
            f"{1000 * np.median(times):.1f} ms, {sum(times) / LIVE_SECONDS:.2%} of the time"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database_url")
    parser.add_argument("--video", type=Path, default=FOOTAGE / "pets09/view1.mp4")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        given = {"data_dir": Path(scratch), "database_url": arguments.database_url}
        site = Site(
            Settings(detector=DetectorSettings(model=str(DETECTOR))).model_copy(update=given)
        )
        run_a_camera(site, arguments.video)
        store_sightings(site)
        link_some(site)


if __name__ == "__main__":
    main()
