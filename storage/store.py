"""One site's database, media and vector index."""

from pathlib import Path

from sqlalchemy import URL

from storage.database import Database
from storage.errors import StoreError
from storage.media import MediaStore
from storage.vector_index import VectorIndex


class Store:
    def __init__(self, folder: Path, database_url: str | None = None) -> None:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            sqlite = URL.create("sqlite", database=str(folder / "crosscam.db"))
            self.database = Database(database_url or sqlite, folder / "migration.lock")
        except OSError as error:
            raise StoreError(
                f"The data folder {folder} cannot be used: {error.strerror}."
            ) from error
        self.media = MediaStore(folder / "media")
        self.index = VectorIndex(folder / "index.safetensors")
