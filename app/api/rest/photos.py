"""Photos in a form, which stay in memory."""

import threading
from io import BytesIO
from typing import Annotated

from fastapi import UploadFile
from pydantic import Field, WithJsonSchema

from app.api.rest.common import Input
from app.services import intake
from app.services.site import Site
from reid.crops import Pixels

MOST_PHOTOS = 16
_DECODING = threading.Semaphore(2)
"""The largest photo takes 360 MB once it is decoded."""

Photo = Annotated[UploadFile, WithJsonSchema({"type": "string", "format": "binary"})]


class Photos(Input):
    photos: list[Photo] = Field(min_length=1, max_length=MOST_PHOTOS)
    """Scenes or tight crops of one person, 100 MB in all. The largest person in each is used."""

    def crops(self, site: Site) -> tuple[list[Pixels], list[str]]:
        """Return the person in each, and any doubts about who was meant."""
        doubts: list[str] = []
        with _DECODING:
            # Pillow asks some files for a descriptor, which would move a spooled one to the disk.
            files = ((BytesIO(each.file.read()), each.filename or "photo") for each in self.photos)
            return [intake.person_in(site, *file, doubts.append) for file in files], doubts
