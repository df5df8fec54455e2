"""What every service works with: the settings, the store, and models loaded on first use."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from app.services.errands import Errands
from app.settings import Settings
from reid import runtime
from reid.encoder import Encoder
from reid.model_file import ModelFile
from storage import encoders
from storage.errors import MediaUnavailable
from storage.shared_media import S3Access
from storage.store import Store
from tracker.detection.choice import choose_detector
from tracker.detection.detector import Detector
from tracker.tuning import Tuning

if TYPE_CHECKING:
    from reid.models.embedder import Embedder

Report = Callable[[str], None]


def runtime_options(settings: Settings, report: Report) -> runtime.Options:
    return runtime.Options(settings.cache_dir, settings.device, report)


class Site:
    def __init__(self, settings: Settings, report: Report = lambda _message: None) -> None:
        """`report` hears of slow first-time steps, and of a stand-in detector."""
        self.settings = settings
        self.options = runtime_options(settings, report)
        self.detector_notice: str | None = None
        self.errands = Errands()
        self._detector: Detector | None = None
        self._encoder: Encoder | None = None
        self._has_claimed = False
        self._loading_detector, self._loading_encoder = threading.Lock(), threading.Lock()

    @cached_property
    def store(self) -> Store:
        store = Store(self.settings.data_dir, self.settings.database_url)
        try:
            store.find_media(self.settings.media_url, self.s3_access)
        except BaseException:
            store.close()
            raise
        return store

    @property
    def s3_access(self) -> S3Access:
        s3 = self.settings.s3
        keys = s3.access_key.get_secret_value(), s3.secret_key.get_secret_value()
        return S3Access(s3.endpoint, s3.region, *keys, s3.use_aws_credentials)

    @cached_property
    def encoder_file(self) -> ModelFile:
        return ModelFile.find(self.settings.encoder.model, self.settings.cache_dir)

    @cached_property
    def encoder_network(self) -> "Embedder":
        """The encoder as a PyTorch module, for looking inside it."""
        return self.encoder_file.load()

    @property
    def tuning(self) -> Tuning:
        tracking, min_score = self.settings.tracking, self.settings.detector.min_score
        return Tuning(
            tracking.frames_per_second, min_score, tracking.memory_seconds, tracking.motion_gate
        )

    def claim_encoder(self) -> ModelFile:
        """Move the store to the encoder in the settings, before storing or comparing vectors.

        A process does so only once, or two with different settings would undo each other.
        """
        model = self.encoder_file
        if not self._has_claimed:
            with self.store.database.write() as session:
                encoder = encoders.adopt(session, model.name, model.sha256)
                stranded = list(encoders.stranded_crop_keys(session, encoder))
            # Crops that could not be read may be back, as after mounting a disk.
            with suppress(MediaUnavailable):
                if any(map(self._can_read, stranded)):
                    with self.store.database.write() as session:
                        encoders.start_over(session, encoders.require(session, model.sha256))
            self._has_claimed = True
        return model

    def _can_read(self, key: str) -> bool:
        try:
            self.store.media.open(key).close()
        except OSError:
            return False
        return True

    def encoder(self) -> Encoder:
        with self._loading_encoder:
            self._encoder = self._encoder or Encoder(self.encoder_file, self.options)
            return self._encoder

    def detector(self, *, retry_download: bool = False) -> Detector:
        with self._loading_detector:
            if self._detector is None:
                wanted = self.settings.detector
                choice = choose_detector(wanted.model, self.options, retry=retry_download)
                self.detector_notice = choice.notice
                if choice.notice:
                    self.options.report(choice.notice)
                self._detector = Detector(choice, self.options, wanted.size)
            return self._detector
