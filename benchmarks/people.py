"""Linking, absent people and feedback, on a labelled set replayed as sightings in a real store."""

import argparse
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import linkage
from sqlalchemy import select

from app.services.indexing import LINKING_BATCH
from app.services.linking import link_pending
from app.services.recordings import add_sightings
from app.services.search import Query, search
from app.services.site import Site
from app.settings import Settings
from benchmarks.encoder import OSNet, in_chunks
from reid.crops import Floats
from reid.datasets import LabelledCrop, list_crops
from reid.encoder import mean_vector
from reid.photos import read_photo
from storage import encoders
from storage.schema import Camera, Link, Recording, Sighting, StartSource
from storage.scope import Scope
from tracker.crop_choice import CROPS_KEPT

START, SECONDS_APART = datetime(2026, 1, 1, tzinfo=UTC), 10
DISTRACTOR, ABSENT_EVERY, SEARCHES, JUDGED = "0000", 5, 600, 5


@dataclass(frozen=True)
class Sightings:
    vectors: Floats
    people: np.ndarray
    cameras: np.ndarray

    def only(self, chosen: np.ndarray) -> "Sightings":
        return Sightings(self.vectors[chosen], self.people[chosen], self.cameras[chosen])


def embedded(encoder, crops: list[LabelledCrop]) -> Sightings:
    vectors = in_chunks(lambda some: encoder.embed([read_photo(c.path) for c in some]), crops)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return Sightings(vectors, *np.array([(crop.person, crop.camera) for crop in crops]).T)


def as_passes(crops: Sightings) -> Sightings:
    """A pass is one person on one camera, described by a few crops. They come in random order."""
    passes = defaultdict(list)
    for vector, *key in zip(crops.vectors, crops.people, crops.cameras, strict=True):
        passes[tuple(key)].append(vector)
    vectors = np.stack([mean_vector(np.stack(own[:CROPS_KEPT])) for own in passes.values()])
    whole = Sightings(vectors, *np.array(list(passes)).T)
    return whole.only(np.random.default_rng(0).permutation(len(vectors)))


def replay(site: Site, sightings: Sightings, *, backwards: bool = False) -> np.ndarray:
    """Store and link a recording per camera, as indexing does. Return each sighting's id."""
    sha256, ids = site.claim_encoder().sha256, np.zeros(len(sightings.people), int)
    for name in np.unique(sightings.cameras)[:: -1 if backwards else 1].tolist():
        with site.store.database.write() as session:
            recording = Recording(
                camera=Camera(name=name, time_zone="UTC"),
                **dict.fromkeys(
                    ["file_name", "media_key", "media_stamp", "sha256", "detector"], name
                ),
                started_at=START,
                start_source=StartSource.operator,
            )
            session.add(recording)
        own = np.flatnonzero(sightings.cameras == name)
        for first in range(0, len(own), LINKING_BATCH):
            places = own[first : first + LINKING_BATCH]
            rows = [
                Sighting(
                    start_seconds=SECONDS_APART * number,
                    end_seconds=SECONDS_APART * (number + 0.5),
                    vector=vector,
                    boxes=b"",
                )
                for number, vector in enumerate(sightings.vectors[places], first)
            ]
            with site.store.database.write() as session:
                add_sightings(session, recording, encoders.require(session, sha256).id, rows)
            ids[places] = [row.id for row in rows]
            link_pending(site)
    return ids


def people_of(site: Site, ids: np.ndarray) -> np.ndarray:
    with site.store.database.read() as session:
        person_of = dict(session.execute(select(Link.sighting_id, Link.person_id)).all())
    return np.array([person_of[id_] for id_ in ids.tolist()])


def pairwise(truth: np.ndarray, found: np.ndarray) -> tuple[float, float]:
    same, linked = (np.triu(labels[:, None] == labels, 1) for labels in (truth, found))
    return (same & linked).sum() / max(linked.sum(), 1), (same & linked).sum() / same.sum()


def clustering_curve(passes: Sightings) -> np.ndarray:
    """Return precision and recall after each step of average linkage."""
    groups, right, linked, curve = [[person] for person in passes.people], 0, 0, []
    for one, other in linkage(passes.vectors, "average", "cosine")[:, :2].astype(int):
        right += (np.array(groups[one])[:, None] == groups[other]).sum()
        linked += len(groups[one]) * len(groups[other])
        groups.append(groups[one] + groups[other])
        curve.append((right / linked, right))
    return np.array(curve) / [1, right]


def compare_linking(new_site, gallery: Sightings, peers: dict[str, Sightings]) -> None:
    passes, found = as_passes(gallery), []
    for backwards in (False, True):
        site, started = new_site(), time.perf_counter()
        found.append(people_of(site, replay(site, passes, backwards=backwards)))
    each = 1000 * (time.perf_counter() - started) / len(passes.people)
    precision, recall = pairwise(passes.people, found[0])
    print(f"{len(passes.people):,} sightings, stored and linked in {each:.1f} ms each")
    print(f"Crosscam: precision {precision:.3f}, recall {recall:.3f}")
    print(
        "  cameras in reverse: precision {:.3f}, recall {:.3f}".format(
            *pairwise(passes.people, found[1])
        )
    )
    print("  links that each order shares with the other: {:.3f}, {:.3f}".format(*pairwise(*found)))
    for name, crops in peers.items():
        curve = clustering_curve(as_passes(crops))
        recalls = [curve[curve[:, 0] >= least, 1].max(initial=0) for least in (0.95, precision)]
        print("{}: recall {:.3f} at precision 0.95, and {:.3f} at ours".format(name, *recalls))


def compare_searches(site: Site, gallery: Sightings, photos: list[LabelledCrop]) -> None:
    """A fifth of the people are left out. A photo's own camera is never searched."""
    people, taken_by = np.array([(photo.person, photo.camera) for photo in photos]).T
    absent = np.unique(people)[::ABSENT_EVERY]
    gallery = gallery.only(~np.isin(gallery.people, absent))
    passes = as_passes(gallery)
    ids, cameras = replay(site, passes), set(passes.cameras.tolist())
    owner = dict(zip(ids.tolist(), passes.people, strict=True))

    def ranked(place: int, top: int, confirmed=(), rejected=()) -> list:
        query = Query.of_photos(site, [read_photo(photos[place].path)])
        query = replace(query, confirmed=confirmed, rejected=rejected)
        scope = Scope(sorted(cameras - {taken_by[place]}))
        return search(site, query, scope, top=top, include_weak=True, actor="benchmark")

    is_absent, random = np.isin(people, absent), np.random.default_rng(0)
    missing, present = (
        random.permutation(np.flatnonzero(m))[:SEARCHES] for m in (is_absent, ~is_absent)
    )
    false = np.mean([ranked(place, 1)[0].strength == "strong" for place in missing])
    true, precisions = [], []
    for place in present:
        person, matches = people[place], ranked(place, 100 + JUDGED)
        true.append(matches[0].strength == "strong" and owner[matches[0].sighting_id] == person)
        judged = [match.sighting_id for match in matches[:JUDGED]]
        confirmed = [id_ for id_ in judged if owner[id_] == person]
        theirs = (passes.people == person) & (passes.cameras != taken_by[place])
        if left := theirs.sum() - len(confirmed):
            again = ranked(place, 100, confirmed, [id_ for id_ in judged if id_ not in confirmed])
            hits = (
                np.flatnonzero([owner[m.sighting_id] == person for m in r]) + 1
                for r in (matches[JUDGED:], again)
            )
            precisions.append([(np.arange(1, len(h) + 1) / h).sum() / left for h in hits])
    print(f"{len(gallery.people):,} crops as {len(ids):,} sightings")
    print(f"Strong matches: {false:.1%} of {len(missing)} searches for the absent")
    print(f"  and rightly, {np.mean(true):.1%} of {len(true)} for the present")
    print(f"mAP beyond the top five, in the {len(precisions)} searches with more to find:")
    print("  {:.1f}, and {:.1f} once those are judged".format(*100 * np.mean(precisions, 0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("market", type=Path, help="the folder of Market-1501")
    parser.add_argument("--model", default="cclm-compact")
    arguments = parser.parse_args()
    listed = list_crops(arguments.market / "bounding_box_test", "market")
    crops = [crop for crop in listed if crop.person != DISTRACTOR]
    settings = Settings(encoder={"model": arguments.model})
    with tempfile.TemporaryDirectory() as scratch:

        def new_site() -> Site:
            # Given to `Settings`, the folder would give way to the user's own in the environment.
            folder = Path(tempfile.mkdtemp(dir=scratch))
            return Site(settings.model_copy(update={"data_dir": folder, "database_url": None}))

        encoder = new_site().encoder()
        gallery = embedded(encoder, crops)
        queries = list_crops(arguments.market / "query", "market")
        peers = {f"OSNet ({name})": embedded(OSNet(name), crops) for name in ("market", "msmt17")}
        compare_linking(new_site, gallery, peers)
        compare_searches(new_site(), gallery, queries)


if __name__ == "__main__":
    main()
