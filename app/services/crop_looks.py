"""Describing sightings afresh from their stored crops, where one vector is not enough."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.services.site import Site
from reid.crops import Floats, Pixels
from reid.errors import UnreadablePhoto
from reid.partial import Part
from reid.photos import read_photo
from storage.schema import Crop, Encoder, Sighting
from tracker.prefetch import prefetch

BATCH = 64
CROPS_REMEMBERED = 16_384
"""Rejecting a match, showing more and "last seen" all ask about the same crops again."""


@dataclass(frozen=True)
class Look:
    vector: Floats | None
    """None if the crop shows nothing to compare."""
    part: Part = Part.whole


Describe = Callable[[Sequence[Pixels], Floats], Sequence[Look]]
"""From crops and their stored vectors."""


@dataclass
class _Slot:
    look: Look | None = None


def looks_of(
    site: Site,
    session: Session,
    sightings: Sequence[Sighting],
    crops_each: int,
    way: str,
    describe: Describe,
) -> list[list[Look]]:
    """Describe each sighting's best crops, or remember how they were described in that `way`."""
    if not sightings:
        return []
    deletions = session.scalar(select(Encoder.deletions).filter_by(id=sightings[0].encoder_id))
    slot_of = _memory(site, deletions)
    slots: dict[int, list[_Slot]] = {sighting.id: [] for sighting in sightings}
    unknown: list[tuple[_Slot, str, Floats]] = []
    crops = select(Crop.sighting_id, Crop.media_key, Crop.vector)
    crops = crops.order_by(Crop.quality.desc(), Crop.id)
    ids = list(slots)
    for start in range(0, len(ids), BATCH):
        some = crops.where(Crop.sighting_id.in_(ids[start : start + BATCH]))
        for sighting_id, key, vector in session.execute(some):
            if len(slots[sighting_id]) < crops_each:
                slots[sighting_id].append(slot := slot_of(key, way))
                unknown += [] if slot.look else [(slot, key, vector)]
    batches = (_read(site, unknown[at : at + BATCH]) for at in range(0, len(unknown), BATCH))
    with closing(prefetch(batches, 2)) as ready:
        for read in filter(None, ready):
            empty, pictures, vectors = zip(*read, strict=True)
            for slot, look in zip(empty, describe(pictures, np.stack(vectors)), strict=True):
                slot.look = look
    return [[slot.look for slot in slots[each.id] if slot.look] for each in sightings]


@lru_cache(1)
def _memory(_site: Site, _deletions: int) -> Callable[[str, str], _Slot]:
    """Start afresh after a deletion, so that nothing of an erased person is remembered."""
    return lru_cache(CROPS_REMEMBERED)(lambda _key, _way: _Slot())


def _read(
    site: Site, crops: Sequence[tuple[_Slot, str, Floats]]
) -> list[tuple[_Slot, Pixels, Floats]]:
    read = []
    with site.store.media.as_paths([key for _, key, _ in crops]) as paths:
        for slot, key, vector in crops:
            with suppress(UnreadablePhoto):  # An open sighting's crops come and go.
                read.append((slot, read_photo(paths[key]), vector))
    return read
