"""Loading the server's models in the background, so that pages can say how far that is."""

import threading

import numpy as np

from app.errors import EXPECTED
from app.services.site import Site
from app.settings import Settings

COMMON_PHOTO_SHAPES = (3, 4), (4, 3), (9, 16)


class WarmUp:
    def __init__(self, settings: Settings) -> None:
        self.site = Site(settings, self._report)
        self.activity: str | None = None
        """What is going on, until the models are ready or have failed."""
        self.problem: str | None = None

    def start(self) -> None:
        self.activity, self.problem = "Loading the models.", None
        threading.Thread(target=self._load, name="warm-up", daemon=True).start()

    def _report(self, message: str) -> None:
        if self.activity and message != self.site.detector_notice:
            self.activity = message

    def _load(self) -> None:
        try:
            self.site.encoder().prepare()
            self.site.claim_encoder()
            detector = self.site.detector()
            with self.site.store.database.read() as session:
                self.site.store.index.catch_up(session)
            for height, width in COMMON_PHOTO_SHAPES:
                detector.detect_in_photo(np.zeros((height, width, 3), np.uint8), 1)
        except (*EXPECTED, OSError) as error:
            self.problem = str(error)
        finally:
            self.activity = None
