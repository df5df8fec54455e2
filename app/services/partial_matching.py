"""Comparing only what a photo and a sighting both show."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.services.crop_looks import Look, looks_of
from app.services.site import Site
from reid.crops import Floats, Pixels
from reid.encoder import mean_vector
from reid.matching import unit
from reid.partial import ROWS, Part, shared_part
from reid.partial_model import PartModel
from storage.errors import MediaUnavailable
from storage.schema import Sighting
from tracker.sightings import BOX

CROPS_COMPARED = 3
SQUAT = 1.75
"""A sighting whose boxes are mostly less than this much taller than wide may be half hidden."""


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
    describe = partial(_describe, site, model, part)
    looks = looks_of(site, session, sightings, CROPS_COMPARED, part, describe)
    for vector, own in zip(vectors, looks, strict=True):
        if parts := [look.vector for look in own if look.vector is not None]:
            vector *= sum(look.part == Part.whole for look in own) / len(own)
            vector += mean_vector(np.stack(parts))
    return unit(vectors)


def as_whole_bodies(site: Site, session: Session, sightings: Sequence[Sighting]) -> Floats:
    """Return sightings' vectors, mending those that were made from a stretched part of a body.

    Only squat sightings' crops are read, so most cost nothing.
    """
    vectors = np.stack([sighting.vector for sighting in sightings])
    if not (model := PartModel.of(site.encoder_file)):
        return vectors
    vector_of = {sighting.id: vector for sighting, vector in zip(sightings, vectors, strict=True)}
    boxes = select(Sighting.id, Sighting.boxes).where(Sighting.id.in_(vector_of))
    ids = {id_ for id_, own in session.execute(boxes) if _is_squat(own)}
    squat = [sighting for sighting in sightings if sighting.id in ids]
    describe = partial(_describe, site, model, Part.whole)
    try:
        looks = looks_of(site, session, squat, CROPS_COMPARED, Part.whole, describe)
    except MediaUnavailable:  # An outage of the media must not stop an ordinary search.
        return vectors
    for sighting, own in zip(squat, looks, strict=True):
        if parts := [look.vector for look in own if look.vector is not None]:
            # Stretched from the head down, a part says as much as its estimate does.
            kept = sum(ROWS[look.part][0] == 0 for look in own) * sighting.vector
            vector_of[sighting.id][:] = mean_vector(np.stack([kept, *parts]))
    return vectors


def _is_squat(boxes: bytes) -> bool:
    left, top, right, bottom = np.frombuffer(boxes, BOX)["xyxy"].T
    return bool(2 * np.count_nonzero(bottom - top < SQUAT * (right - left)) > len(top))


def _describe(
    site: Site, model: PartModel, part: Part, crops: Sequence[Pixels], vectors: Floats
) -> list[Look]:
    views, cuts = model.views(crops, vectors), {}
    for place, (crop, view) in enumerate(zip(crops, views, strict=True)):
        if (shared := shared_part(part, view.part)) and shared != Part.whole:
            cuts[place] = view.cut(crop, shared), shared
    found = dict(zip(cuts, model.embed(site.encoder(), [*cuts.values()]), strict=True))
    return [Look(found.get(place), view.part) for place, view in enumerate(views)]
