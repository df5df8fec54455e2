"""Checks of everything that Crosscam depends on."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from app.errors import EXPECTED
from app.services.footage import coverage, sighting_count
from app.services.shipping import spooled_files
from app.services.site import Site
from app.services.wording import count_of, duration
from app.settings import config_file
from reid import runtime
from storage import encoders

LOW_DISK_BYTES = 2 * 10**9

State = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    subject: str
    state: State
    text: str


def examine(site: Site) -> Iterator[Finding]:
    """Load the models for real, which also tries a failed detector download again."""
    checks: dict[str, Callable[[Site], tuple[State, str]]] = {
        "settings": _settings,
        "device": _device,
        "detector": _detector,
        "encoder": _encoder,
        "database": _database,
        "media": _media,
        "disk": _disk,
    }
    for subject, check in checks.items():
        try:
            yield Finding(subject, *check(site))
        except (*EXPECTED, OSError) as error:
            yield Finding(subject, "problem", str(error))


def _settings(site: Site) -> tuple[State, str]:
    return "ok", f"{config_file() or 'defaults'}; time zone {site.settings.time_zone}"


def _device(site: Site) -> tuple[State, str]:
    if runtime.choose_device(site.settings.device) == "cuda":
        import torch

        return "ok", f"CUDA, {torch.cuda.get_device_name()}"
    return "ok", f"CPU, {count_of(os.cpu_count() or 1, 'core')}"


def _detector(site: Site) -> tuple[State, str]:
    detector = site.detector(retry_download=True)
    text = f"{detector.name}; {detector.runner.description}"
    return ("warning", f"{text}. {site.detector_notice}") if site.detector_notice else ("ok", text)


def _encoder(site: Site) -> tuple[State, str]:
    encoder = site.encoder()
    text = f"{encoder.model.name} ({encoder.model.sha256[:8]}); {encoder.runner.description}"
    with site.store.database.read() as session:
        stored = encoders.current(session)
        if stored and stored.sha256 != encoder.model.sha256:
            change = f"The store uses {stored.name} ({stored.sha256[:8]}), and will be re-embedded."
            return "warning", f"{text}. {change}"
    return "ok", text


def _database(site: Site) -> tuple[State, str]:
    database, held = site.store.database, coverage(site)
    sightings = count_of(sighting_count(site), "sighting")
    return "ok", (
        f"{database.describe()}; schema {database.revision()}; "
        f"{count_of(len(held.cameras), 'camera')}, {duration(held.indexed_seconds)} of footage, "
        f"{sightings}, {count_of(held.waiting_files, 'file')} waiting"
    )


def _media(site: Site) -> tuple[State, str]:
    media, key = site.store.media, f"doctor-{uuid.uuid4().hex}.txt"
    media.put(key, key.encode())
    try:
        is_same = media.read(key) == key.encode()
    finally:
        media.delete(key)
    if not is_same:
        return "problem", f"{media.place} does not give back what was written to it"
    text = f"{media.place}; writing, reading and deleting work"
    if waiting := len(spooled_files(site)):
        text += f"; {count_of(waiting, 'file')} still to send from {media.root}"
    return "ok", text


def _disk(site: Site) -> tuple[State, str]:
    free = shutil.disk_usage(site.settings.data_dir).free
    text = f"{free / 10**9:.1f} GB free in {site.settings.data_dir}"
    text += f"; models in {site.settings.cache_dir}"
    return "ok" if free >= LOW_DISK_BYTES else "warning", text
