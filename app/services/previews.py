"""Each live camera's latest picture and boxes, passed from its worker to the Live page."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from app.services.pictures import as_jpeg
from app.services.site import Site
from reid.crops import Floats
from tracker.frames import Frame

LONGEST_SIDE, QUALITY = 640, 70
INTEREST_SECONDS = 5
_WANTED = "previews/wanted"


@dataclass(frozen=True)
class Preview:
    taken_at: float
    boxes: list[tuple[int | None, list[float]]]
    """Sightings' ids where they have one yet, and their sides as shares of the picture."""
    jpeg: bytes


def ask_for(site: Site) -> None:
    """Making previews costs time, so workers do it for every frame only while someone looks."""
    if _seconds_since_asked(site) > 1:
        with suppress(OSError):
            site.store.media.put(_WANTED, b"")


def are_wanted(site: Site) -> bool:
    return _seconds_since_asked(site) < INTEREST_SECONDS


def publish(
    site: Site,
    camera_id: int,
    frame: Frame,
    taken_at: float,
    boxes: Sequence[tuple[int | None, Floats]],
) -> None:
    height, width = frame.size
    scale = min(1, LONGEST_SIDE / max(height, width))
    pixels = frame.pixels((max(1, round(height * scale)), max(1, round(width * scale))))
    shares = [(id_, (xyxy / ([width, height] * 2)).round(4).tolist()) for id_, xyxy in boxes]
    head = json.dumps([taken_at, shares]).encode()
    with suppress(OSError):  # A full disk must not stop the analysis.
        site.store.media.put(_key(camera_id), head + b"\n" + as_jpeg(pixels, QUALITY))


def read(site: Site, camera_id: int) -> Preview | None:
    try:
        head, _, jpeg = site.store.media.path(_key(camera_id)).read_bytes().partition(b"\n")
        taken_at, boxes = json.loads(head)
    except (OSError, ValueError):
        return None
    return Preview(taken_at, boxes, jpeg)


def withdraw(site: Site, camera_id: int) -> None:
    site.store.media.delete(_key(camera_id))


def _seconds_since_asked(site: Site) -> float:
    try:
        return abs(time.time() - site.store.media.path(_WANTED).stat().st_mtime)
    except OSError:
        return INTEREST_SECONDS


def _key(camera_id: int) -> str:
    return f"previews/{camera_id}"
