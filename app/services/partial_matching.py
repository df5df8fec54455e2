"""Describing sightings by the part of the body that a photo shows."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.services.site import Site
from reid.crops import Floats, Pixels
from reid.errors import UnreadablePhoto
from reid.matching import unit
from reid.partial import Part, shared_part
from reid.partial_model import PartModel
from reid.photos import read_photo
from storage.schema import Crop, Sighting
from tracker.prefetch import prefetch

CROPS_COMPARED, BATCH = 3, 64
CROPS_REMEMBERED = 16_384
"""Rejecting a match, showing more and "last seen" all ask about the same crops again."""


@dataclass
class _Look:
    is_known: bool = False
    is_whole: bool = True
    vector: Floats | None = None
    """Of what the crop and the photo both show, if anything."""


@lru_cache(CROPS_REMEMBERED)
def _look(_encoder_sha256: str, _crop: Path, _part: Part) -> _Look:
    return _Look()


def described_by(
    site: Site, session: Session, model: PartModel, sightings: Sequence[Sighting], part: Part
) -> Floats:
    """Return a vector for each sighting, from that part of its best crops.

    Its ordinary vector counts as much, because that has seen all its crops, unless those are
    partial too. With no crop that shows the part, the ordinary vector is all there is.
    """
    vectors = np.stack([sighting.vector for sighting in sightings])
    if not shared_part(part, Part.whole):
        return vectors
    looks: dict[int, list[_Look]] = defaultdict(list)
    unknown: list[tuple[_Look, Path, Floats]] = []
    for start in range(0, len(sightings), BATCH):
        ids = [sighting.id for sighting in sightings[start : start + BATCH]]
        crops = select(Crop.sighting_id, Crop.media_key, Crop.vector)
        crops = crops.where(Crop.sighting_id.in_(ids)).order_by(Crop.quality.desc(), Crop.id)
        for sighting_id, key, vector in session.execute(crops):
            if len(looks[sighting_id]) < CROPS_COMPARED:
                path = site.store.media.path(key)
                looks[sighting_id].append(look := _look(model.card.encoder_sha256, path, part))
                unknown += [] if look.is_known else [(look, path, vector)]
    batches = (_read(unknown[start : start + BATCH]) for start in range(0, len(unknown), BATCH))
    with closing(prefetch(batches, 2)) as ready:
        for read in filter(None, ready):
            _work_out(site, model, read, part)
    for vector, sighting in zip(vectors, sightings, strict=True):
        own = looks[sighting.id]
        if parts := [look.vector for look in own if look.vector is not None]:
            total = np.sum(parts, 0)
            vector *= sum(look.is_whole for look in own) / len(own)
            vector += total / np.linalg.norm(total)
    return unit(vectors)


def _read(crops: Sequence[tuple[_Look, Path, Floats]]) -> list[tuple[_Look, Pixels, Floats]]:
    read = []
    for look, path, vector in crops:
        with suppress(UnreadablePhoto):  # An open sighting's crops come and go.
            read.append((look, read_photo(path), vector))
    return read


def _work_out(
    site: Site, model: PartModel, read: Sequence[tuple[_Look, Pixels, Floats]], part: Part
) -> None:
    looks, pictures, vectors = zip(*read, strict=True)
    compared, cuts = [], []
    views = model.views(pictures, np.stack(vectors))
    for look, picture, view in zip(looks, pictures, views, strict=True):
        look.is_whole = view.part == Part.whole
        if shared := shared_part(part, view.part):
            compared.append(look)
            cuts.append((view.cut(picture, shared), shared))
    for look, vector in zip(compared, model.embed(site.encoder(), cuts), strict=True):
        look.vector = vector
    for look in looks:
        look.is_known = True
