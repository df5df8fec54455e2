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
    from reid.models.cclm import CCLM

SHIPPED = Path(__file__).parent / "weights"
CARD_KEY = "crosscam"

Ranges = dict[str, tuple[float, float]]
"""The lowest and highest input of each layer that may run in int8, by module name."""


class Thresholds(BaseModel):
    """Cosine similarities from which two crops are a possible or a strong match."""

    possible: float
    strong: float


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
    def find(cls, name_or_path: str) -> "ModelFile":
        shipped = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
        path = shipped.get(name_or_path, Path(name_or_path))
        if not path.is_file():
            raise ModelError(
                f"There is no encoder named {name_or_path}. "
                f"Use {', '.join(sorted(shipped))} or the path of a file from `crosscam train`."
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

    def load(self) -> "CCLM":
        from safetensors.torch import load_file

        from reid.models.cclm import CCLM

        model = CCLM(self.card.architecture)
        model.load_state_dict(load_file(self.path))
        return model.eval()


def save_model(model: "CCLM", card: Card, path: Path) -> None:
    """Write matrices in half precision. Batch-norm statistics can be too small for it."""
    from safetensors.torch import save

    tensors = {
        name: (tensor.half() if name.endswith("weight") and tensor.ndim > 1 else tensor)
        .cpu()
        .contiguous()
        for name, tensor in model.state_dict().items()
    }
    path.write_bytes(save(tensors, {CARD_KEY: card.model_dump_json()}))
