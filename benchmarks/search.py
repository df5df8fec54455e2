"""Search in a large store, beside a float32 NumPy scan of the same vectors."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import insert, text

from reid.crops import Floats
from reid.model_file import ModelFile
from storage import copying, encoders
from storage.schema import Camera, Link, Person, Recording, Sighting, StartSource
from storage.scope import Scope
from storage.store import Store

CAMERAS, SIGHTINGS_PER_HOUR, QUERIES, TOP, WARM_UPS = 20, 200, 100, 20, 100
FIRST_HOUR = datetime(2026, 1, 1, tzinfo=UTC)
SIGHTINGS_PER_PERSON, PEOPLE_PER_LOOK = 5, 100


def clustered_vectors(count: int, dimensions: int, chunk: int = 10_000) -> Iterator[Floats]:
    """People gather round common looks, a few come often, and variance falls as an encoder's."""
    random = np.random.default_rng(0)
    spectrum = (np.arange(dimensions, dtype=np.float32) + 30) ** -0.75

    def draw(rows: int) -> Floats:
        return random.standard_normal((rows, dimensions), np.float32) * spectrum

    people = draw(count // SIGHTINGS_PER_PERSON)
    looks = draw(len(people) // PEOPLE_PER_LOOK)
    people += 0.7 * looks[random.integers(len(looks), size=len(people))]
    for start in range(0, count, chunk):
        rows = min(chunk, count - start)
        vectors = people[(len(people) * random.random(rows) ** 2).astype(int)] + 0.8 * draw(rows)
        yield vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def fill(store: Store, vectors: Floats, model: ModelFile) -> None:
    """Each recording is an hour of one camera. Sighting ids count the vectors from 1."""
    with store.database.write() as session:
        encoders.adopt(session, model.name, model.sha256)
        session.add_all(Camera(name=str(number), time_zone="UTC") for number in range(CAMERAS))
        session.flush()
        for number, first in enumerate(range(0, len(vectors), SIGHTINGS_PER_HOUR)):
            own = vectors[first : first + SIGHTINGS_PER_HOUR]
            ids = range(first + 1, first + len(own) + 1)
            start = FIRST_HOUR + timedelta(hours=number // CAMERAS)
            texts = dict.fromkeys(["file_name", "media_key", "sha256", "detector"], str(number))
            recording = insert(Recording).values(
                **texts,
                camera_id=number % CAMERAS + 1,
                media_stamp="",
                started_at=start,
                start_source=StartSource.operator,
                seconds=3600,
                is_complete=True,
            )
            sightings = [
                {
                    "start_seconds": 18 * place,
                    "end_seconds": 18 * place + 10,
                    "starts_at": start.timestamp() + 18 * place,
                    "ends_at": start.timestamp() + 18 * place + 10,
                    "upper_colours": 1 << place % 11,
                    "lower_colours": 1 << place % 7,
                    "vector": vector,
                }
                for place, vector in enumerate(own)
            ]
            common = {"recording_id": number + 1, "encoder_id": 1, "boxes": bytes(28 * 50)}
            connection = session.connection()
            connection.execute(recording)
            connection.execute(insert(Sighting), [row | common for row in sightings])
            connection.execute(insert(Person), [{"id": id_} for id_ in ids])
            links = [{"sighting_id": id_, "person_id": id_, "actor": "benchmark"} for id_ in ids]
            connection.execute(insert(Link), links)


def copy_to_postgresql(store: Store, server: Store) -> None:
    """Copy as `crosscam db copy` does, and vacuum as the server soon would."""
    started = time.perf_counter()
    with store.database.read() as source, server.database.write() as target:
        copying.replace_rows(source, target)
    print(f"Copying and building the graph took {time.perf_counter() - started:.0f} s.")
    with server.database.engine.connect() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT").execute(text("VACUUM"))


def compare(store: Store, vectors: Floats, queries: Floats) -> None:
    if store.database.is_sqlite:
        started = time.perf_counter()
        with store.database.read() as session:
            store.index.catch_up(session)
        print(f"Reading the vectors into memory took {time.perf_counter() - started:.1f} s.")
    else:
        for other in vectors[:: len(vectors) // WARM_UPS]:  # Fill the server's cache.
            with store.database.read() as session:
                store.index.nearest(session, other, Scope(), TOP)
    hour, camera = np.divmod(np.arange(len(vectors)) // SIGHTINGS_PER_HOUR, CAMERAS)

    def hours(*shares: float) -> tuple[list[datetime], NDArray[np.bool_]]:
        first, last = (round((hour[-1] + 1) * share) for share in shares)
        span = [FIRST_HOUR + timedelta(hours=int(edge), seconds=-1) for edge in (first, last)]
        return span, (hour >= first) & (hour < last)

    (span, during), (short, briefly) = hours(0.2, 0.8), hours(0.4, 0.6)
    cases = {
        "no filter": (Scope(), hour >= 0),
        "one camera": (Scope(["3"]), camera == 3),
        "two cameras": (Scope(["3", "4"]), (camera == 3) | (camera == 4)),
        "half the cameras": (Scope([*map(str, range(CAMERAS // 2))]), camera < CAMERAS // 2),
        "60% of the time": (Scope((), *span), during),
        "one camera, 60% of the time": (Scope(["3"], *span), during & (camera == 3)),
        "one camera, 20% of the time": (Scope(["3"], *short), briefly & (camera == 3)),
    }
    scans, scores = [], []
    for query in queries:
        started = time.perf_counter()
        scores.append(vectors @ query)
        np.argpartition(scores[-1], -TOP)
        scans.append(time.perf_counter() - started)
    print(f"Scan: p95 {1000 * (scan := np.percentile(scans, 95)):.1f} ms")
    for name, (scope, among) in cases.items():
        times, recalls = [], []
        for query, exact in zip(queries, scores, strict=True):
            started = time.perf_counter()
            with store.database.read() as session:
                found = store.index.nearest(session, query, scope, TOP)
            times.append(time.perf_counter() - started)
            true = np.argpartition(np.where(among, exact, -2), -TOP)[-TOP:] + 1
            recalls.append(np.isin(true, [sighting.id for sighting, _ in found]).mean())
        slow = np.percentile(times, 95)
        print(
            f"{name} ({among.mean():.0%} of rows): p95 {1000 * slow:.1f} ms, "
            f"{slow / scan:.2f} of the scan's, recall {np.mean(recalls):.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sightings", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a data folder to fill once, and use again")
    parser.add_argument("--database-url", help="PostgreSQL: empty, or filled by an earlier run")
    arguments, model = parser.parse_args(), ModelFile.find("cclm-compact")
    drawn = clustered_vectors(QUERIES + arguments.sightings, model.card.architecture.dimensions)
    queries, vectors = np.split(np.concatenate(list(drawn)), [QUERIES])
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        store = Store(folder, arguments.database_url)
        with store.database.read() as session:
            is_empty = encoders.current(session) is None
        if is_empty and not store.database.is_sqlite:
            fill(first := Store(Path(scratch, "first")), vectors, model)
            copy_to_postgresql(first, store)
        elif is_empty:
            fill(store, vectors, model)
        compare(store, vectors, queries)


if __name__ == "__main__":
    main()
