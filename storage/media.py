"""Files that belong to the store, addressed by key."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class MediaStore:
    """A key is a path relative to the store, or the `file:` URI of a file imported in place."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @staticmethod
    def key_in_place(path: Path) -> str:
        return path.resolve().as_uri()

    @staticmethod
    def owns(key: str) -> bool:
        return not key.startswith("file:")

    def path(self, key: str) -> Path:
        if self.owns(key):
            return self.root / key
        uri = urlsplit(key)
        return Path(url2pathname(f"//{uri.netloc}{uri.path}" if uri.netloc else uri.path))

    def stamp(self, key: str) -> str | None:
        """Return what changes when a file is replaced, or None if it is gone."""
        if not (path := self.path(key)).is_file():
            return None
        # The store's own files keep their stamp when the data folder is copied.
        return f"{path.stat().st_size} {0 if self.owns(key) else int(path.stat().st_mtime)}"

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        """Give a path to write to. The key appears only once its file is whole."""
        target = self.root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = target.with_name(f"{uuid.uuid4().hex}.partial")
        try:
            yield unfinished
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)

    def put(self, key: str, content: bytes | memoryview) -> None:
        with self.writing(key) as path:
            path.write_bytes(content)

    def keys_below(self, folder: str) -> set[str]:
        return {f"{folder}/{path.name}" for path in (self.root / folder).glob("*")}

    def delete(self, key: str) -> None:
        """Delete a file, or all keys below this one. A user's own file is never touched."""
        if not self.owns(key):
            return
        if (path := self.root / key).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
