"""Where either side has no colour, compare both without it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.services.crop_looks import Look, looks_of
from app.services.site import Site
from reid import matching
from reid.colours import as_grey
from reid.crops import Floats, Pixels
from reid.encoder import mean_vector
from storage.schema import Sighting

CROPS_COMPARED = 2


def has_monochrome(session: Session) -> bool:
    return bool(session.scalar(select(exists().where(Sighting.is_monochrome))))


def grey_vectors(site: Site, session: Session, sightings: Sequence[Sighting]) -> dict[int, Floats]:
    """Describe sightings, by id, as an infrared camera would. Those without crops are left out."""
    vectors = {each.id: each.vector for each in sightings if each.is_monochrome}
    coloured = [each for each in sightings if not each.is_monochrome]
    looks = looks_of(site, session, coloured, CROPS_COMPARED, "grey", partial(_describe, site))
    for sighting, own in zip(coloured, looks, strict=True):
        if own:
            vectors[sighting.id] = mean_vector(np.array([look.vector for look in own]))
    return vectors


def compared_in_grey(
    found: Sequence[Sighting], looks: Floats, grey: dict[int, Floats], query: Floats, sought: Floats
) -> Floats:
    """Turn the looks of those in `grey`, so that their cosine with `query` is their score."""
    if places := [place for place, sighting in enumerate(found) if sighting.id in grey]:
        scores = np.stack([grey[found[place].id] for place in places]) @ sought
        looks[places] = matching.rescored(looks[places], query, scores)
    return looks


def _describe(site: Site, crops: Sequence[Pixels], _vectors: Floats) -> list[Look]:
    return [Look(vector) for vector in site.encoder().embed([*map(as_grey, crops)])]
