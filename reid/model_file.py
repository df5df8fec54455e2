"""Encoder weights in a safetensors file, with the facts needed to use them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from reid.architecture import Architecture
from reid.errors import ModelError

if TYPE_CHECKING:
    from reid.models.embedder import Embedder

SHIPPED = Path(__file__).parent / "weights"
RECIPES = Path(__file__).parent / "recipes"
BUILT_BY_USER = ("part-fusion", "part-fusion-paper")
"""Names whose weights are too large to ship. Each has a recipe of that name."""
CARD_KEY = "crosscam"
STEPS_SUFFIX = ":steps"
SMALLEST_ROUNDED = 16_384
"""Smaller matrices, such as depthwise kernels, take little room and bear rounding worst."""

Ranges = dict[str, tuple[float, float]]
"""The lowest and highest input of each layer that may run in int8, by module name."""


class Thresholds(BaseModel):
    """Cosine similarities from which a sighting is a possible or a strong match for a photo."""

    possible: float
    strong: float
    across_cameras: float
    """For linking two cameras' sightings, which share no background and so score lower."""


class Card(BaseModel):
    architecture: Architecture
    thresholds: Thresholds
    activation_ranges: Ranges
    terms: str


@dataclass(frozen=True)
class ModelFile:
    path: Path
    card: Card
    sha256: str

    @classmethod
    def find(cls, name_or_path: str, cache_folder: Path | None = None) -> "ModelFile":
        named = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
        if cache_folder:
            named |= {name: built_path(name, cache_folder) for name in BUILT_BY_USER}
        path = named.get(name_or_path, Path(name_or_path))
        if name_or_path in named and not path.is_file():
            raise ModelError(
                f"{name_or_path} is too large to ship, and has not been built in {path.parent}. "
                f"Run `crosscam train {name_or_path} --data SETS`. "
                "docs/part-fusion.md says what the folder SETS must hold."
            )
        if not path.is_file():
            raise ModelError(
                f"There is no encoder named {name_or_path}. "
                f"Use {', '.join(sorted(named))} or the path of a file from `crosscam train`."
            )
        try:
            with safe_open(path, "numpy") as tensors:
                card = Card.model_validate_json((tensors.metadata() or {})[CARD_KEY])
        except (SafetensorError, KeyError, ValidationError) as error:
            raise ModelError(f"{path} is not an encoder written by `crosscam train`.") from error
        return cls(path, card, hashlib.sha256(path.read_bytes()).hexdigest())

    @property
    def name(self) -> str:
        return self.path.stem

    def load(self) -> "Embedder":
        from safetensors.torch import load

        from reid.models.build import build_network

        content = self.path.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise ModelError(f"{self.path} has changed since Crosscam started. Restart it.")
        model, tensors = build_network(self.card.architecture), load(content)
        for name in [name for name in tensors if name.endswith(STEPS_SUFFIX)]:
            weight = name.removesuffix(STEPS_SUFFIX)
            tensors[weight] = tensors[weight] * tensors.pop(name)
        model.load_state_dict(tensors)
        return model.eval()


def built_path(name: str, cache_folder: Path) -> Path:
    """Say where `crosscam train NAME` leaves a model, so that its name finds it."""
    return cache_folder / "encoders" / f"{name}.safetensors"


def save_model(model: "Embedder", card: Card, path: Path) -> None:
    """Write large matrices as int8, with a step for each output channel."""
    from safetensors.torch import save

    from reid.int8 import CPU_LEVELS, STORED_LEVELS, weight_steps

    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    for name, weight in list(tensors.items()):
        if name.endswith(".weight") and weight.ndim > 1 and weight.numel() >= SMALLEST_ROUNDED:
            # A layer that runs in int8 is stored on that grid, so that it is rounded only once.
            runs_in_int8 = name.removesuffix(".weight") in card.activation_ranges
            steps = weight_steps(weight, CPU_LEVELS if runs_in_int8 else STORED_LEVELS)
            tensors[name], tensors[name + STEPS_SUFFIX] = (weight / steps).round().char(), steps
    unfinished = path.with_suffix(".partial")
    unfinished.write_bytes(save(tensors, {CARD_KEY: card.model_dump_json()}))
    unfinished.replace(path)
