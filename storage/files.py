"""Local files that must never be seen half written."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Give a path to write to, which gets the target's name only once it is whole."""
    with scratch_beside(target) as unfinished:
        yield unfinished
        unfinished.replace(target)


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        yield unfinished
    finally:
        unfinished.unlink(missing_ok=True)
