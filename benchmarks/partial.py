"""Search from partial views: the default beside plain `cclm-compact`, which stretches them."""

import argparse
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from app.services import alerts
from app.services.indexing import LINKING_BATCH
from app.services.linking import link_pending
from app.services.query_photos import people_in
from app.services.recordings import add_sightings
from app.services.search import Query, search
from app.services.site import Site
from app.settings import Settings
from benchmarks.common import DETECTOR, FOOTAGE, crosscam
from benchmarks.encoder import in_chunks
from benchmarks.people import ABSENT_EVERY, DISTRACTOR, SECONDS_APART, START
from benchmarks.sets import labelled_sets
from reid.crops import Pixels
from reid.datasets import LabelledCrop
from reid.encoder import mean_vector
from reid.evaluation import queries_and_gallery
from reid.photos import read_photo
from storage import encoders
from storage.schema import Camera, Crop, Recording, Sensitivity, Sighting, StartSource, Watch
from storage.scope import Scope
from tracker.crop_choice import CROPS_KEPT
from tracker.sightings import BOX

HALVES = "upper", "lower"
VIEWS = *HALVES, "side", "covered", "whole"
COVERED, TOP = 0.4, 10
TOP_SHARES = {"head": 0.3, "upper": 0.5, "knees": 0.7}


def partial(crop: Pixels, view: str, seed: int, scenery: Pixels) -> Pixels:
    """What covers a person is a block of street, of any shape and in any place."""
    random, (height, width) = np.random.default_rng(seed), crop.shape[:2]
    if view == "covered":
        share = random.uniform(COVERED, 1)
        size = np.rint([share * height, COVERED / share * width]).astype(int)
        place, source = (
            random.integers(np.subtract(p.shape[:2], size) + 1) for p in (crop, scenery)
        )
        crop = crop.copy()
        crop[*map(slice, place, place + size)] = scenery[*map(slice, source, source + size)]
    side = np.s_[:, : width // 2] if random.random() < 0.5 else np.s_[:, width // 2 :]
    cuts = {name: np.s_[: round(share * height)] for name, share in TOP_SHARES.items()}
    cuts |= {"lower": np.s_[height // 2 :], "side": side}
    return np.ascontiguousarray(crop[cuts.get(view, ...)])


class Gallery:
    """A real store, in which each group of crops is one sighting."""

    def __init__(self, site: Site, groups: list[list[LabelledCrop]], *, linked: bool) -> None:
        self.site, self.cameras, self.owner = site, defaultdict(list), {}
        paths = [crop.path for group in groups for crop in group]
        found = in_chunks(lambda some: site.encoder().embed([*map(read_photo, some)]), paths)
        self._vector_of, sha256 = dict(zip(paths, found, strict=True)), site.claim_encoder().sha256
        for name in sorted({group[0].camera for group in groups}):
            own = [group for group in groups if group[0].camera == name]
            rows = self.cameras[name] = [self._sighting(*each) for each in enumerate(own)]
            names = ["file_name", "media_key", "media_stamp", "sha256", "detector"]
            recording = Recording(**dict.fromkeys(names, name), started_at=START)
            recording.camera = Camera(name=name, time_zone="UTC")
            recording.start_source = StartSource.operator
            for first in range(0, len(rows), LINKING_BATCH):
                with site.store.database.write() as session:
                    session.add(recording)
                    encoder_id = encoders.require(session, sha256).id
                    add_sightings(session, recording, encoder_id, rows[first:][:LINKING_BATCH])
                if linked:
                    link_pending(site)
            self.owner |= {row.id: group[0].person for row, group in zip(rows, own, strict=True)}
        self._vectors = {c: np.stack([r.vector for r in rows]) for c, rows in self.cameras.items()}

    def _sighting(self, number: int, group: list[LabelledCrop]) -> Sighting:
        start, vectors = SECONDS_APART * number, [self._vector_of[crop.path] for crop in group]
        with Image.open(group[0].path) as first:
            boxes = np.array([(start, 1, (0, 0, *first.size))], BOX).tobytes()
        row = Sighting(start_seconds=start, end_seconds=start + SECONDS_APART / 2, boxes=boxes)
        row.vector = mean_vector(np.stack(vectors))
        for crop, vector in zip(group, vectors, strict=True):
            key = self.site.store.media.key_in_place(crop.path)
            row.crops.append(Crop(seconds=start, quality=1, media_key=key, vector=vector))
        return row

    def is_nearest_right(self, query: Query, photo: LabelledCrop) -> bool:
        others = (name for name in self.cameras if name != photo.camera)
        scores = {name: self._vectors[name] @ query.vector for name in others}
        name = max(scores, key=lambda name: scores[name].max())
        return self.owner[self.cameras[name][scores[name].argmax()].id] == photo.person

    def best(self, query: Query, photo: LabelledCrop) -> tuple[bool, str]:
        """Say whether the first match is right, and its strength. Its own camera is left out."""
        scope = Scope(sorted(set(self.cameras) - {photo.camera}))
        [match] = search(self.site, query, scope, top=1, include_weak=True, actor="benchmark")
        return self.owner[match.sighting_id] == photo.person, match.strength

    def alerts(self, query: Query, photo: LabelledCrop) -> tuple[list[bool], list[bool]]:
        """Try a watch on the person's own passes, and on the passers-by of one other camera."""
        watch = Watch(vector=query.vector, sensitivity=Sensitivity.normal)

        def is_hit(row: Sighting, rows: list[Sighting]) -> bool:
            others = (other.vector for other in rows[: alerts.PASSERS_BY] if other is not row)
            return alerts.is_hit(self.site, watch, row.vector, len(row.crops), others)

        others = [rows for name, rows in self.cameras.items() if name != photo.camera]
        own = [(r, rows) for rows in others for r in rows if self.owner[r.id] == photo.person]
        strangers = [r for r in others[0][: alerts.PASSERS_BY] if self.owner[r.id] != photo.person]
        return [is_hit(*each) for each in own], [is_hit(row, others[0]) for row in strangers]


def both_queries(site: Site, photos: list[LabelledCrop], view: str) -> dict[str, list[Query]]:
    scenery, found = read_photo(FOOTAGE / "empty" / "scene.jpg"), {"plain": [], "default": []}
    for seed, photo in enumerate(photos):
        picture = partial(read_photo(photo.path), view, seed, scenery)
        found["plain"].append(Query(site.encoder().embed([picture])[0]))
        found["default"].append(Query.of_photos(site, people_in(site, picture).crops[:1]))
    parts = Counter(query.part for query in found["default"]).most_common(3)
    print(f"{view}, taken for:", ", ".join(f"{p} {n / len(photos):.1%}" for p, n in parts))
    return found


def compare_ranks(site: Site, photos: list, crops: list[LabelledCrop], views: list[str]) -> None:
    gallery = Gallery(site, [[crop] for crop in crops], linked=False)
    print(f"{len(photos):,} queries, {len(crops):,} crops as a sighting each")
    for view in views:
        plain, default = both_queries(site, photos, view).values()
        before = np.mean([*map(gallery.is_nearest_right, plain, photos)])
        after = np.mean([right for right, _ in map(gallery.best, default, photos)])
        print(f"  rank-1: plain {before:.1%}, default {after:.1%}", flush=True)


def compare_strengths(site: Site, photos: list, crops: list, views: list[str]) -> None:
    """A sighting is one person on one camera. A fifth of the people are left out."""
    absent, passes = set(sorted({photo.person for photo in photos})[::ABSENT_EVERY]), {}
    for crop in crops:
        if crop.person not in absent and crop.person != DISTRACTOR:
            passes.setdefault((crop.person, crop.camera), []).append(crop)
    groups = [own[:CROPS_KEPT] for own in passes.values()]
    shuffled = [groups[place] for place in np.random.default_rng(0).permutation(len(groups))]
    gallery = Gallery(site, shuffled, linked=True)
    missing = [photo for photo in photos if photo.person in absent]
    present = [photo for photo in photos if photo.person not in absent][: len(missing)]
    print(f"{len(groups):,} sightings; {len(missing)} searches each for absent and present people")
    for view in views:
        for name, queries in both_queries(site, missing + present, view).items():
            pairs = list(zip(queries, missing + present, strict=True))
            right, strengths = map(np.array, zip(*(gallery.best(*p) for p in pairs), strict=True))
            false, strong = np.split(strengths == "strong", [len(missing)])
            right, tried = right[len(missing) :], [gallery.alerts(*pair) for pair in pairs]
            hits, false_hits = (np.concatenate(each).mean() for each in zip(*tried, strict=True))
            print(
                f"  {name}: rank-1 {right.mean():.1%}, strong and right "
                f"{(strong & right).mean():.1%}, strong if absent {false.mean():.1%}; a watch "
                f"alerts on {hits:.1%} of their passes and {false_hits:.2%} of strangers'",
                flush=True,
            )


def compare_hidden(site: Site, photos: list, crops: list, views: list[str]) -> None:
    """Whole photos search sightings of which a seeded half show only a half of the body."""
    passes, folder = {}, site.settings.data_dir / "halves"
    for crop in crops:
        if crop.person != DISTRACTOR:
            passes.setdefault((crop.person, crop.camera), []).append(crop)
    groups = [own[:CROPS_KEPT] for own in passes.values()]
    folder.mkdir(parents=True)
    hidden = np.random.default_rng(0).permutation(len(groups))[::2]
    for number, view in zip(hidden, cycle(view for view in views if view in HALVES)):
        for place, crop in enumerate(groups[number]):
            whole, path = read_photo(crop.path), folder / f"{view}-{number}-{place}.png"
            Image.fromarray(partial(whole, view, 0, whole)).save(path)
            groups[number][place] = replace(crop, path=path)
    gallery, found = Gallery(site, groups, linked=False), defaultdict(list)
    for photo in photos:
        query = Query(site.encoder().embed([read_photo(photo.path)])[0])
        rows = [r for name, own in gallery.cameras.items() if name != photo.camera for r in own]
        plain = [rows[p].id for p in np.argsort(np.stack([r.vector for r in rows]) @ -query.vector)]
        scope = Scope(sorted(set(gallery.cameras) - {photo.camera}))
        matches = search(site, query, scope, top=TOP, include_weak=True, actor="benchmark")
        for row in (row for row in rows if gallery.owner[row.id] == photo.person):
            kind = next((v for v in HALVES if f"halves/{v}" in row.crops[0].media_key), "whole")
            found[kind].append([row.id in plain[:TOP], row.id in [m.sighting_id for m in matches]])
    for kind, own in found.items():
        before, after = np.mean(own, 0)
        print(f"{kind} sightings in the first {TOP}: plain {before:.1%}, default {after:.1%}")


def compare_on_scene(scratch: Path) -> None:
    from scene import owners, queries, read_truth, search_score
    from score import read_rows

    folder, store, owner, sought = FOOTAGE / "pets09", scratch / "store", {}, {}
    truth = read_truth(folder)
    crosscam(store, "index", *(folder / f"{camera}.mp4" for camera in truth), "--json")
    for camera, rows in truth.items():
        crosscam(store, "export-mot", "--camera", camera, scratch / "rows.txt")
        owner |= owners(rows, read_rows(scratch / "rows.txt"))
        for person, crop in queries(folder / f"{camera}.mp4", rows):
            for view in ("upper", "lower", "whole"):
                photo = scratch / f"{view}{len(sought)}.png"
                cv2.imwrite(str(photo), partial(crop, view, 0, crop))
                sought[str(photo)] = view, camera, person
    for name, options in {"plain": ["--whole"], "default": []}.items():
        rankings, parts, false = defaultdict(list), defaultdict(Counter), Counter()
        everything = "--each", "--all", "--top", 999, "--json"
        for result in crosscam(store, "search", *sought, *everything, *options):
            view, camera, person = sought[result["query"]]
            others = [match for match in result["matches"] if match["camera"] != camera]
            rankings[view].append((person, [owner[match["sighting_id"]] for match in others]))
            stranger = next(match for match in others if owner[match["sighting_id"]] != person)
            false[view] += stranger["strength"] == "strong"
            parts[view][result["part"]] += 1
        for view, own in rankings.items():
            print(f"{view}, {name}: {search_score(own)}, taken for {dict(parts[view])}")
            print(f"  the best stranger is a strong match in {false[view]} of {len(own)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public sets")
    parser.add_argument("--set", choices=["market", "pku", "pets"], default="market")
    parser.add_argument("--only", choices=["ranks", "strengths", "hidden", "scene"])
    parser.add_argument("--views", nargs="+", choices={*VIEWS, *TOP_SHARES}, default=VIEWS)
    parser.add_argument("--queries", type=int, help="use a seeded sample of this many")
    arguments = parser.parse_args()
    photos, crops = queries_and_gallery(*labelled_sets(arguments.data)[arguments.set])
    chosen = np.random.default_rng(0).permutation(len(photos))[: arguments.queries]
    settings = Settings(detector={"model": str(DETECTOR)})
    with tempfile.TemporaryDirectory() as scratch:
        for compare in (compare_ranks, compare_strengths, compare_hidden):
            name = compare.__name__.removeprefix("compare_")
            if arguments.only in (name, None):
                own = {"data_dir": Path(scratch) / name, "database_url": None}
                site = Site(settings.model_copy(update=own))
                compare(site, [photos[place] for place in chosen], crops, arguments.views)
        if arguments.only in ("scene", None):
            compare_on_scene(Path(scratch))


if __name__ == "__main__":
    main()
