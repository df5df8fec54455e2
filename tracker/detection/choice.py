"""Find or download the detector that the settings name, or the next best one."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from filelock import FileLock

from reid import runtime
from reid.errors import ModelError
from tracker.detection import calibration
from tracker.detection.detector import Choice

if TYPE_CHECKING:
    from torch import nn

DETR = "facebook/detr-resnet-50"
DETR_FILES = ["config.json", "model.safetensors"]
WRAPPER_VERSION = 3
"""Raise this when a wrapper or the calibration changes, so that cached models are made again."""
# Operations of the head itself, rather than of its convolutions, decode boxes.
BOX_DECODING = [r"^__module\.network/", r"^aten::", r"\.dfl"]
BEYOND_BACKBONE = [r"^(?!.*backbone).*"]


def choose_detector(model: str, options: runtime.Options, *, retry: bool = False) -> Choice:
    """A failed YOLO download is tried again only on `retry`, so that no start waits on it twice."""
    folder = options.cache_folder / "detectors"
    folder.mkdir(parents=True, exist_ok=True)
    if model == DETR:
        return Choice(_detr(folder, options, ""), takes_mosaics=False)
    if Path(model).is_file():
        return Choice(_yolo(Path(model), options), takes_mosaics=True)
    if Path(model).name != model:
        raise ModelError(f"The detector file {model} does not exist.")

    weights = folder / f"{model.removesuffix('.pt')}.pt"
    unreachable = weights.with_suffix(".unreachable")
    if not weights.exists() and (retry or not unreachable.exists()):
        options.report(f"Downloading {weights.name}. This happens once.")
        with FileLock(folder / "lock"), contextlib.suppress(ConnectionError):
            _ultralytics(options).download(weights)
    if weights.exists():
        return Choice(_yolo(weights, options), takes_mosaics=True)

    remedy = (
        f"get {weights.name} from https://github.com/ultralytics/assets/releases, "
        f"save it as {weights} and restart Crosscam."
    )
    network = _detr(folder, options, f" Nor can {weights.name}. To go on, {remedy}")
    unreachable.touch()
    return Choice(
        network,
        takes_mosaics=False,
        notice=f"{weights.name} could not be downloaded, so people are detected by {DETR}, which "
        f"is about ten times slower. For full speed, run `crosscam doctor` to download it again, "
        f"or {remedy}",
    )


def _ultralytics(options: runtime.Options) -> ModuleType:
    """Import Ultralytics so that it sends no analytics, installs nothing and runs no pickles."""
    os.environ.update(
        YOLO_OFFLINE="1",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
        YOLO_CONFIG_DIR=str(options.cache_folder),
        ULTRALYTICS_SAFE_LOAD="1",
    )
    from tracker.detection import yolo

    return yolo


def _yolo(weights: Path, options: runtime.Options) -> runtime.Network:
    return _network(
        weights.stem, weights, lambda: _ultralytics(options).YoloPeople(weights), BOX_DECODING
    )


def _detr(folder: Path, options: runtime.Options, otherwise: str) -> runtime.Network:
    home = folder / Path(DETR).name
    if not all((home / name).exists() for name in DETR_FILES):
        options.report(f"Downloading {DETR} (167 MB). This happens once.")
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub import hf_hub_download

        try:
            for name in DETR_FILES:
                hf_hub_download(DETR, name, local_dir=home)
        except Exception as error:  # The hub client passes on its HTTP library's own errors.
            by_hand = f" Save its {' and '.join(DETR_FILES)} in {home}."
            raise ModelError(f"{DETR} cannot be downloaded.{otherwise or by_hand}") from error

    def build() -> "nn.Module":
        from tracker.detection.detr import DetrPeople

        return DetrPeople(home)

    return _network(DETR, home / "model.safetensors", build, BEYOND_BACKBONE)


def _network(
    name: str,
    weights: Path,
    build: Callable[[], "nn.Module"],
    float_layers: list[str],
) -> runtime.Network:
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return runtime.Network(
        name=name,
        fingerprint=f"{digest} {WRAPPER_VERSION}",
        build=build,
        example_size=calibration.SIZE,
        cpu_batch_sizes=(1,),
        gpu_batch_size=8,
        calibration=runtime.Calibration(
            calibration.varied_images, calibration.agrees, float_layers
        ),
    )
