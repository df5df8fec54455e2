"""Each live camera's latest picture and boxes, passed from its worker to the Live page."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from app.services.pictures import as_jpeg
from app.services.site import Site
from reid.crops import Floats
from storage.errors import MediaUnavailable
from tracker.frames import Frame

LONGEST_SIDE, QUALITY = 640, 70
INTEREST_SECONDS = 5
ASKING_SECONDS = 1
PATIENCE_SECONDS = 0.3
_WANTED = "previews/wanted"
"""It holds the Unix time when a page last asked."""

T = TypeVar("T")


@dataclass(frozen=True)
class Preview:
    taken_at: float
    boxes: list[tuple[int | None, list[float]]]
    """Sightings' ids where they have one yet, and their sides as shares of the picture."""
    jpeg: bytes


def ask_for(site: Site) -> None:
    """Making previews costs time, so workers do it for every frame only while someone looks."""
    if _seconds_since_asked(site) > ASKING_SECONDS:
        write = partial(site.store.media.put, _WANTED, str(time.time()).encode())
        _attempt(site, "ask for previews", write, every=ASKING_SECONDS)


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
    key, content = _key(camera_id), head + b"\n" + as_jpeg(pixels, QUALITY)
    _attempt(site, f"write {key}", partial(site.store.media.put, key, content))


def read(site: Site, camera_id: int) -> Preview | None:
    fetch = partial(site.store.media.read, key := _key(camera_id))
    content = _attempt(site, f"read {key}", fetch, patience=PATIENCE_SECONDS) or b""
    head, _, jpeg = content.partition(b"\n")
    try:
        taken_at, boxes = json.loads(head)
    except ValueError:
        return None
    return Preview(taken_at, boxes, jpeg)


def withdraw(site: Site, camera_id: int) -> None:
    delete = partial(site.store.media.delete, key := _key(camera_id))
    site.errands.wait_for(f"write {key}", PATIENCE_SECONDS)
    _attempt(site, f"delete {key}", delete, patience=PATIENCE_SECONDS)


def _seconds_since_asked(site: Site) -> float:
    fetch = partial(site.store.media.read, _WANTED)
    asked_at = _attempt(site, f"read {_WANTED}", fetch, every=ASKING_SECONDS)
    return abs(time.time() - float(asked_at or 0))


def _attempt(site: Site, name: str, work: Callable[[], T], **timing: float) -> T | None:
    """Neither a full disk nor slow or absent shared media may hold up the analysis or a page."""
    with suppress(OSError, MediaUnavailable):
        return site.errands.run(name, work, **timing) if site.store.media.shared else work()
    return None


def _key(camera_id: int) -> str:
    return f"previews/{camera_id}"
