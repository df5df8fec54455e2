"""Folders of labelled crops, in the layouts of the public re-identification sets."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from reid.errors import ModelError

Layout = Literal["market", "cuhk03", "cuhk01", "ward", "pku", "folders"]

_IMAGE = r"(\.(jpe?g|png))+$"
_PATTERNS: dict[Layout, str] = {
    "market": r"(^|/)(?P<person>\d+)_c(?P<camera>\d+)[^/]*",  # Junk (-1) does not match.
    "cuhk03": r"(^|/)(?P<person>\d+)_(?P<shot>\d\d)",
    "cuhk01": r"(^|/)(?P<person>\d{4})(?P<shot>\d{3})",
    "ward": r"(^|/)(?P<person>\d{4})(?P<camera>\d{4})\d{4}",
    "pku": r"(^|/)(?P<person>\d+)/(?P<camera>\d+)_\d+",
    "folders": r"^(?P<person>[^/]+)/(?P<camera>[^/]+)/[^/]+",
}
_FIRST_SHOT_OF_SECOND_CAMERA = {"cuhk03": 5, "cuhk01": 3}


@dataclass(frozen=True)
class LabelledCrop:
    path: Path
    person: str
    camera: str


def label(path: Path, folder: Path, layout: Layout) -> LabelledCrop | None:
    """Read person and camera from a file's name, if it follows the layout."""
    found = re.search(_PATTERNS[layout] + _IMAGE, path.relative_to(folder).as_posix(), re.I)
    if found is None:
        return None
    if layout in _FIRST_SHOT_OF_SECOND_CAMERA:
        camera = "2" if int(found["shot"]) >= _FIRST_SHOT_OF_SECOND_CAMERA[layout] else "1"
    else:
        camera = found["camera"]
    return LabelledCrop(path, found["person"], camera)


def list_crops(folder: Path, layout: Layout) -> list[LabelledCrop]:
    """Return the labelled crops below a folder, in name order."""
    crops = [crop for path in sorted(folder.rglob("*")) if (crop := label(path, folder, layout))]
    if not crops:
        raise ModelError(f"{folder} holds no images in the {layout} layout.")
    return crops
