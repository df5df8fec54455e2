"""One site's database, media and vector index."""

from pathlib import Path

from sqlalchemy import URL, select
from sqlalchemy.orm import Session

from storage.database import Database
from storage.errors import StoreError
from storage.media import MediaStore
from storage.schema import Encoder, Sighting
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
        self.index = VectorIndex()


def require_encoder(session: Session, name: str, sha256: str) -> None:
    """Refuse any encoder but the one that made the stored vectors."""
    used = session.scalar(
        select(Encoder).where(Encoder.id.in_(select(Sighting.encoder_id).limit(1)))
    )
    if used is not None and used.sha256 != sha256:
        raise StoreError(
            f"This store's vectors were made by {used.name} ({used.sha256[:8]}), and cannot be "
            f"compared with those of {name} ({sha256[:8]}). Set encoder.model to the first, or "
            "use another data_dir."
        )


def register_encoder(session: Session, name: str, sha256: str) -> int:
    require_encoder(session, name, sha256)
    encoder = session.scalar(select(Encoder).filter_by(sha256=sha256))
    if encoder is None:
        session.add(encoder := Encoder(name=name, sha256=sha256))
        session.flush()
    return encoder.id
