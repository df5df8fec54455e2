"""Uploaded videos, which wait on the disk until the operator has checked their import."""

import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from app.errors import UserError
from app.services import retention
from app.services.site import Site

LARGEST_BYTES, LONGEST_NAME = 200 * 10**9, 500
ABANDONED_SECONDS = 86400
_FOLDER = "staging"


def new_batch() -> str:
    return uuid.uuid4().hex


def is_batch(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{32}", text))


@contextmanager
def receiving(site: Site, batch: str, name: str, size: int) -> Iterator[IO[bytes]]:
    """The name is kept beside the file, and plays no part in its path."""
    if not (is_batch(batch) and 0 < len(name) <= LONGEST_NAME):
        raise UserError(f"An upload needs a batch, and a name of 1 to {LONGEST_NAME} characters.")
    if size > LARGEST_BYTES:
        raise UserError(f"{name} is over {LARGEST_BYTES // 10**9} GB. Import it from a folder.")
    if size > retention.free_bytes(site) - retention.RESERVE_SHARE * retention.headroom_bytes(site):
        raise UserError(f"The server's disk has no room for {name}.")
    key = f"{_FOLDER}/{batch}/{time.time_ns()}{uuid.uuid4().hex}"
    with site.store.media.writing(key) as path, path.open("wb") as file:
        yield file
    site.store.media.put(f"{key}.name", name.encode())


def staged(site: Site, batch: str) -> list[tuple[str, Path]]:
    """List names and files, in order of arrival."""
    labels = sorted(site.store.media.path(f"{_FOLDER}/{batch}").glob("*.name"))
    return [(label.read_bytes().decode(), label.with_suffix("")) for label in labels]


def forget(files: Iterable[tuple[str, Path]]) -> None:
    """Others of their batch may still be arriving."""
    for _, file in files:
        file.with_suffix(".name").unlink(missing_ok=True)
        file.unlink(missing_ok=True)


def forget_abandoned(site: Site) -> None:
    """Delete what was never imported, and what an export that was killed left behind."""
    root = site.store.media.root
    for pattern in (f"{_FOLDER}/*", "exports/*.partial", "exports/tmp*"):
        for path in root.glob(pattern):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    site.store.media.delete(path.relative_to(root).as_posix())
