"""Files that belong to the store, addressed by key."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

from storage.files import scratch_beside, whole_file
from storage.shared_media import SharedMedia

LIVE = "live"
"""What cameras write below this waits on their own machine, so that no outage stops them."""
TRANSFERS_AT_ONCE = 8

T = TypeVar("T")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class MediaStore:
    """A key is a path relative to the store, or the `file:` URI of a file imported in place.

    The files lie in `root`. With shared media, `root` is only a spool for those on their way there.
    """

    def __init__(self, root: Path, shared: SharedMedia | None = None) -> None:
        self.root, self.shared = root, shared
        self.place = shared.place if shared else str(root)
        self.folder = shared.folder if shared else root
        """Where the files lie, unless that is on S3."""

    @staticmethod
    def key_in_place(path: Path) -> str:
        return path.resolve().as_uri()

    @staticmethod
    def owns(key: str) -> bool:
        return not key.startswith("file:")

    def path(self, key: str) -> Path:
        """Say where this machine would hold a file. To read one, use the methods below."""
        if self.owns(key):
            return self.root / key
        uri = urlsplit(key)
        return Path(url2pathname(f"//{uri.netloc}{uri.path}" if uri.netloc else uri.path))

    def describe(self, key: str) -> str:
        return f"{self.place}/{key}" if self._shared_for(key) else str(self.path(key))

    def read(self, key: str) -> bytes:
        return self._either(key, Path.read_bytes, SharedMedia.read)

    def open(self, key: str) -> BufferedReader:
        """The file can seek, and fetches only what is read."""
        return self._either(key, lambda path: path.open("rb"), SharedMedia.open)

    def source(self, key: str) -> Path | Callable[[], BufferedReader]:
        """Give a path where there is one, since libraries read those faster than open files."""
        return partial(self.open, key) if self._shared_for(key) else self.path(key)

    def size(self, key: str) -> int:
        return self._either(key, lambda path: path.stat().st_size, SharedMedia.size)

    def sha256(self, key: str) -> str:
        with self.open(key) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def stamp(self, key: str) -> str | None:
        """Return what changes when a file is replaced, or None if it is gone."""
        if self._shared_for(key):
            with suppress(FileNotFoundError):
                return f"{self.size(key)} 0"
        elif (path := self.path(key)).is_file():
            # The store's own files keep their stamp when they are copied elsewhere.
            return f"{path.stat().st_size} {0 if self.owns(key) else int(path.stat().st_mtime)}"
        return None

    def copy_to(self, key: str, target: Path) -> None:
        if not self._shared_for(key):
            shutil.copyfile(self.path(key), target)
            return
        with self.open(key) as file, target.open("wb") as copy:
            shutil.copyfileobj(file, copy)

    @contextmanager
    def as_paths(self, keys: Sequence[str]) -> Iterator[dict[str, Path]]:
        """Give small files as local ones. The path of one that is missing leads nowhere."""
        if not self.shared:
            yield {key: self.path(key) for key in keys}
            return
        with tempfile.TemporaryDirectory(dir=self.root) as scratch:
            paths = {key: Path(scratch, str(number)) for number, key in enumerate(keys)}

            def fetch(key: str) -> None:
                with suppress(FileNotFoundError):
                    paths[key].write_bytes(self.read(key))

            with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as pool:
                list(pool.map(fetch, paths))
            yield paths

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        """Give a path to write to. The key appears only once its file is whole."""
        with (scratch_beside if self.shared else whole_file)(self.root / key) as path:
            yield path
            if self.shared:
                self.shared.send(path, key)

    def put(self, key: str, content: bytes) -> None:
        if self.shared and not _is_live(key):
            self.shared.put(key, content)
            return
        with whole_file(self.root / key) as path:
            path.write_bytes(content)

    @contextmanager
    def taking_in(self, file: Path, key: str) -> Iterator[None]:
        """Move a file from below `root` into the store. If the block fails, it is put back."""
        if self.shared:
            self.shared.send(file, key)
        else:
            with self.writing(key) as path:
                file.replace(path)
        try:
            yield
        except BaseException:
            if self.shared:
                self.shared.delete(key)
            else:
                self.path(key).replace(file)
            raise
        file.unlink(missing_ok=True)

    def keys_below(self, folder: str) -> set[str]:
        names = {path.name for path in (self.root / folder).glob("*")}
        if self.shared:
            names |= self.shared.names_below(folder)
        return {f"{folder}/{name}" for name in names}

    def delete(self, key: str) -> None:
        """Delete a file, or all keys below this one. A user's own file is never touched."""
        if not self.owns(key):
            return
        if (path := self.root / key).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        if self.shared:
            self.shared.delete(key)

    def _shared_for(self, key: str) -> SharedMedia | None:
        return self.shared if self.owns(key) else None

    def _either(
        self, key: str, here: Callable[[Path], T], there: Callable[[SharedMedia, str], T]
    ) -> T:
        """A spooled file is at least as new as its shared copy, and stays until that is whole."""
        if not (shared := self._shared_for(key)):
            return here(self.path(key))
        if _is_live(key):
            with suppress(FileNotFoundError):
                return here(self.path(key))
        return there(shared, key)


def _is_live(key: str) -> bool:
    return key.startswith(f"{LIVE}/")
