"""One site's database, media and vector index."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL

from storage import media_home, postgres
from storage.database import Database
from storage.errors import StoreError
from storage.graph_index import GraphIndex
from storage.media import MediaStore
from storage.shared_media import S3Access, SharedMedia
from storage.vector_index import VectorIndex

DATABASE_FILE = "crosscam.db"
SPOOL = "spool"
_OWN_NAMES = DATABASE_FILE, SPOOL, "index.safetensors", "migration.lock", "deleting.lock"


class Store:
    def __init__(self, folder: Path, database_url: str | URL | None = None) -> None:
        self._folder, self.media = folder, MediaStore(folder / "media")
        try:
            _make_private(folder, self.media.root, None if database_url else folder / DATABASE_FILE)
            url = database_url or sqlite_url(folder / DATABASE_FILE)
            self.database = Database(url, folder / "migration.lock")
        except OSError as error:
            raise StoreError(
                f"The data folder {folder} cannot be used: {error.strerror}."
            ) from error
        self.index = (
            VectorIndex(folder / "index.safetensors") if self.database.is_sqlite else GraphIndex()
        )

    def find_media(self, url: str | None, access: S3Access) -> None:
        """Use the media that the settings name, if it is the site's."""
        self.media = self.media_at(media_home.find(self.database, url, access))

    def media_at(self, shared: SharedMedia | None) -> MediaStore:
        if shared is None:
            return MediaStore(self._folder / "media")
        (spool := self._folder / SPOOL).mkdir(mode=0o700, exist_ok=True)
        return MediaStore(spool, shared)

    def keeping_files(self, seconds: float | None = None) -> AbstractContextManager[object]:
        """While this is held, no other process deletes files that rows have pointed at.

        Raise TimeoutError if another still holds it after some seconds.
        """
        if self.database.is_sqlite:
            return FileLock(self._folder / "deleting.lock", timeout=seconds or -1)
        return postgres.holding(self.database.engine, postgres.FILES_LOCK, seconds)

    def close(self) -> None:
        self.database.engine.dispose()


def sqlite_url(file: Path) -> URL:
    return URL.create("sqlite", database=str(file))


def _make_private(folder: Path, media: Path, database: Path | None) -> None:
    """A folder that holds other things too keeps its mode. Only the store's parts are closed."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    media.mkdir(mode=0o700, exist_ok=True)
    if database and not database.exists():
        database.touch(0o600)
    entries = list(folder.iterdir())
    own = [path for path in entries if path == media or path.name.startswith(_OWN_NAMES)]
    for path in own + [folder] * (own == entries):
        with suppress(PermissionError, FileNotFoundError):  # Another user's, or a passing file.
            if (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)
