"""The folder or S3 bucket that a site's machines share, through fsspec."""

import io
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from storage.errors import MediaUnavailable, StoreError, is_disk_full
from storage.files import whole_file

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from fsspec import AbstractFileSystem

READ_BYTES = 2 * 2**20
PART_BYTES = 20 * 2**20
"""S3 takes 10,000 parts, and these make room for the largest upload."""
CONNECT_SECONDS, ANSWER_SECONDS = 3, 10
SLOWEST_BYTES_PER_SECOND = 50_000
REST_SECONDS, PATIENCE_SECONDS = 3, 0.5
"""After a failure: how long nobody asks again, and how long others wait for the one who does."""
_BUCKET_URL = re.compile(r"s3://([\w.-]+(?:/[\w.=-]+)*)/?", re.ASCII)


@dataclass(frozen=True)
class S3Access:
    endpoint: str | None = None
    region: str | None = None
    access_key: str = field(default="", repr=False)
    secret_key: str = field(default="", repr=False)
    use_aws_credentials: bool = False


class SharedMedia:
    """Only a file that is missing from the site's own media raises FileNotFoundError.

    A wrong prefix or a share that is not mounted looks empty too, so an empty file marks the place.
    Without that mark, and on any other failure but a full disk, calls raise MediaUnavailable.
    """

    def __init__(self, url: str, access: S3Access, mark: str) -> None:
        import fsspec

        self.folder: Path | None = None
        if bucket := _BUCKET_URL.fullmatch(url):
            self._files, self._root, self.place = _s3(access), bucket[1], f"s3://{bucket[1]}"
        elif "://" not in url:
            self.folder = Path(url).expanduser().absolute()
            self._files = fsspec.filesystem("file")
            self._root = self.place = self.folder.as_posix()
        else:  # The message leaves the URL out, because a faulty one may hold a secret.
            raise StoreError("The media's place is a folder, or looks like s3://bucket/prefix.")
        self.mark, self.mark_name = mark, f"crosscam-{mark}"
        self._secrets = [key for key in (access.secret_key, access.access_key) if key]
        self._is_known, self._asking, self._asked_at = False, threading.Lock(), 0.0
        self._failure: tuple[float, str] | None = None

    def leave_mark(self) -> None:
        """The folder or bucket must be there already, since it may only be waiting for a mount."""
        with self._explained():
            try:
                self._files.pipe_file(self._path(self.mark_name), b"", timeout=_allowance(0))
            except FileNotFoundError:
                kind = "folder" if self.folder else "bucket"
                raise StoreError(f"The {kind} of {self.place} does not exist. Create it.") from None

    def remove_mark(self) -> None:
        self.delete(self.mark_name)

    def check(self) -> None:
        """After a failure one caller at a time asks again, so that not all wait for a timeout."""
        if (failure := self._failure) is None:
            self._look_for_mark()
            return
        now, (rests_until, message) = time.monotonic(), failure
        patience = max(0, self._asked_at + PATIENCE_SECONDS - now)
        if now < rests_until or not self._asking.acquire(timeout=patience):
            raise MediaUnavailable(message)
        self._asked_at = now
        try:
            self._look_for_mark()
        finally:
            self._asking.release()

    def size(self, key: str) -> int:
        with self._reaching():
            if (facts := self._files.info(self._path(key)))["type"] != "file":
                raise FileNotFoundError(key)
        return int(facts["size"])

    def read(self, key: str, start: int | None = None, end: int | None = None) -> bytes:
        with self._reaching():
            return bytes(self._files.cat_file(self._path(key), start=start, end=end))

    def open(self, key: str) -> io.BufferedReader:
        return io.BufferedReader(_Ranges(self, key), READ_BYTES)

    def put(self, key: str, content: bytes) -> None:
        write = partial(self._files.pipe_file, timeout=_allowance(len(content)))
        self._write(key, lambda path: write(path, content))

    def send(self, file: Path, key: str) -> None:
        options = {"chunksize": PART_BYTES, "timeout": _allowance(file.stat().st_size)}
        self._write(key, partial(self._files.put_file, str(file), **options))

    def names_below(self, folder: str) -> set[str]:
        with suppress(FileNotFoundError), self._reaching():
            paths = self._files.ls(self._path(folder), detail=False)
            return {PurePosixPath(path).name for path in paths}
        return set()

    def delete(self, key: str) -> None:
        path = self._path(key)
        with suppress(FileNotFoundError), self._reaching():
            if PurePosixPath(key).suffix:  # No folder has one, and this saves listing.
                self._files.rm_file(path)
                return
            self._files.rm(path, recursive=True)
            if self._files.find(path):  # S3 reports success though it refused some.
                raise PermissionError(key)

    def _look_for_mark(self) -> None:
        with self._explained():
            try:
                self._files.info(self._path(self.mark_name))
            except FileNotFoundError:
                raise self._away(
                    f"{self.place} is not this site's media: it lacks the file {self.mark_name}. "
                    "Check media_url, and that any share is mounted."
                ) from None
        self._is_known, self._failure = True, None

    def _path(self, key: str) -> str:
        return f"{self._root}/{key}"

    def _write(self, key: str, write: Callable[[str], object]) -> None:
        """An object appears whole or not at all. A file does so by being renamed."""
        with self._reaching():
            if self.folder:
                with whole_file(self.folder / key) as unfinished:
                    write(str(unfinished))
            else:
                write(self._path(key))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        if self.folder or not self._is_known:  # A share can be unmounted at any time.
            self.check()
        try:
            with self._explained():
                yield
        except FileNotFoundError:
            self.check()
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, StoreError):
            raise
        except PermissionError:
            advice = "its permissions" if self.folder else "the keys under [s3], and their rights"
            raise MediaUnavailable(
                f"Access to the media at {self.place} is denied. Check {advice}."
            ) from None
        except Exception as error:  # botocore, aiohttp and the system each have their own kinds.
            if is_disk_full(error):
                raise
            cause = getattr(error, "strerror", None) or str(error) or "it does not answer"
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            message = f"The media at {self.place} cannot be reached: {cause.rstrip('.')}."
            raise self._away(message) from None

    def _away(self, message: str) -> MediaUnavailable:
        self._is_known, self._failure = False, (time.monotonic() + REST_SECONDS, message)
        return MediaUnavailable(message)


class _Ranges(io.RawIOBase):
    """A file as long as it was when opened, so that a segment may grow meanwhile."""

    def __init__(self, media: SharedMedia, key: str) -> None:
        self.name = key  # FFmpeg tells raw streams apart by their suffix.
        self._media, self._size, self._place = media, media.size(key), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = max(0, offset + (0, self._place, self._size)[whence])
        return self._place

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        if (end := min(self._place + len(view), self._size)) <= self._place:
            return 0
        content = self._media.read(self.name, self._place, end)
        view[: len(content)] = content
        self._place += len(content)
        return len(content)


def _allowance(size: int) -> float:
    """botocore's timeouts do not cover a server that hangs before it has taken what is sent."""
    return 2 * ANSWER_SECONDS + size / SLOWEST_BYTES_PER_SECOND


def _s3(access: S3Access) -> "AbstractFileSystem":
    """Left to itself, botocore would try Amazon's servers and the cloud's metadata address."""
    if not access.endpoint:
        raise StoreError("Media on S3 needs an endpoint under [s3] in the settings.")
    if not (access.use_aws_credentials or (access.access_key and access.secret_key)):
        raise StoreError("Media on S3 needs access_key and secret_key under [s3] in the settings.")
    try:
        from s3fs import S3FileSystem
    except ImportError as error:
        raise StoreError("Media on S3 needs an extra: pip install 'crosscam[s3]'") from error
    files = S3FileSystem(
        endpoint_url=access.endpoint,
        key=access.access_key or None,
        secret=access.secret_key or None,
        client_kwargs={"region_name": access.region},
        config_kwargs={
            "connect_timeout": CONNECT_SECONDS,
            "read_timeout": ANSWER_SECONDS,
            "retries": {"mode": "standard", "total_max_attempts": 2},
            "max_pool_connections": 64,
            # Not every server takes the trailing checksums that are botocore's default.
            "request_checksum_calculation": "when_required",
            "response_checksum_validation": "when_required",
        },
        max_concurrency=1,  # Each part under way is held in memory.
        use_listings_cache=False,  # Other machines write too.
        skip_instance_cache=True,
    )
    files.retries = 1  # Its attempts would multiply botocore's.
    return files
