"""Uploaded videos, which wait on this machine until the operator has checked their import."""

import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from app.errors import UserError
from app.services import retention
from app.services.site import Site
from storage.files import whole_file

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
    target = site.store.media.root / _FOLDER / batch / f"{time.time_ns()}{uuid.uuid4().hex}"
    with whole_file(target) as path, path.open("wb") as file:
        yield file
    with whole_file(target.with_suffix(".name")) as path:
        path.write_bytes(name.encode())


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
    """Delete what was never imported, and the scratch files of work that was killed."""
    for pattern in (f"{_FOLDER}/*", "exports/*.partial", "exports/tmp*", "tmp*"):
        for path in site.store.media.root.glob(pattern):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    (shutil.rmtree if path.is_dir() else Path.unlink)(path)
