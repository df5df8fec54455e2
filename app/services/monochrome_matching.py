"""Where either side has no colour, compare both without it."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.services.site import Site
from reid import matching
from reid.colours import as_grey
from reid.crops import Floats
from reid.errors import UnreadablePhoto
from reid.photos import read_photo
from storage.schema import Crop, Sighting

CROPS_COMPARED, MOST_REDESCRIBED = 2, 150


def has_monochrome(session: Session) -> bool:
    return bool(session.scalar(select(exists().where(Sighting.is_monochrome))))


def grey_vectors(site: Site, session: Session, sightings: Sequence[Sighting]) -> list[Floats]:
    """Describe each sighting as an infrared camera would, if any of its crops can be read."""
    keys: dict[int, list[str]] = {each.id: [] for each in sightings if not each.is_monochrome}
    crops = select(Crop.sighting_id, Crop.media_key).where(Crop.sighting_id.in_(keys))
    for id_, key in session.execute(crops.order_by(Crop.quality.desc(), Crop.id)):
        keys[id_].append(key)
    owners, pictures = [], []
    for id_, own in keys.items():
        for key in own[:CROPS_COMPARED]:
            with suppress(UnreadablePhoto):  # An open sighting's crops come and go.
                pictures.append(as_grey(read_photo(site.store.media.path(key))))
                owners.append(id_)
    totals: dict[int, Floats] = {}
    for id_, vector in zip(owners, site.encoder().embed(pictures) if owners else (), strict=True):
        totals[id_] = totals.get(id_, 0) + vector
    vectors = (totals.get(each.id, each.vector) for each in sightings)
    return [vector / np.linalg.norm(vector) for vector in vectors]


def compared_in_grey(
    site: Site,
    session: Session,
    found: Sequence[Sighting],
    query: Floats,
    grey_query: Floats,
    *,
    lacks_colour: bool,
) -> Floats:
    """Return vectors whose cosine with `query` is each sighting's score."""
    looks = np.stack([sighting.vector for sighting in found])
    places = [
        place
        for place, sighting in enumerate(found)
        if sighting.is_monochrome or (lacks_colour and place < MOST_REDESCRIBED)
    ]
    if places:
        grey = np.stack(grey_vectors(site, session, [found[place] for place in places]))
        looks[places] = matching.rescored(looks[places], query, grey @ grey_query)
    return looks
