"""Who could be meant by a photo, whether it is a whole scene or a tight crop."""

from dataclasses import dataclass

import numpy as np

from app.services.search import Query
from app.services.site import Site
from reid.crops import Pixels
from reid.partial import Part
from tracker.boxes import areas, cut

PERSON_SHAPE = 1.5
"""Height over width."""
TALLEST_CUT_OUT = 320
"""No camera takes pictures this small and narrow, so they were cut around someone."""
SMALLEST_SCENE = 144
"""In a smaller picture of part of a body, the detector finds nobody or a fragment."""
TIGHT_CROP_SHARE = 0.6
MAX_PEOPLE = 24


@dataclass(frozen=True)
class PeopleInPhoto:
    crops: list[Pixels]
    """Most prominent first, and never empty."""
    is_guess: bool = False
    """Nobody was detected, so the one crop is the whole photo."""


def people_in(site: Site, photo: Pixels) -> PeopleInPhoto:
    height, width = photo.shape[:2]
    is_person_shaped = height >= PERSON_SHAPE * width
    if is_person_shaped and height <= TALLEST_CUT_OUT:
        return PeopleInPhoto([photo])
    if max(height, width) < SMALLEST_SCENE and Query.of_photos(site, [photo]).part != Part.whole:
        return PeopleInPhoto([photo])
    found = site.detector().detect_in_photo(photo, site.settings.detector.min_score)
    if not len(found):
        return PeopleInPhoto([photo], is_guess=True)
    order = np.argsort(-areas(found.xyxy) * found.scores)[:MAX_PEOPLE]
    crops = [cut(photo, xyxy).copy() for xyxy in found.xyxy[order]]
    if is_person_shaped and crops[0].size >= TIGHT_CROP_SHARE * photo.size:
        crops[0] = photo
    return PeopleInPhoto(crops)
