"""What is fitted to one encoder so that it can tell parts of a body, and match them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from reid.crops import Floats, Pixels, stack
from reid.encoder import Encoder
from reid.errors import ModelError
from reid.matching import unit
from reid.model_file import CARD_KEY, STEPS_SUFFIX, ModelFile, Thresholds
from reid.partial import VIEWS, Part, View, on_canvas

SUFFIX = ".parts"
FAVOUR = {View(Part.upper_body): 8, View(Part.knees_up): 4}
"""Photos lack legs more often than heads, and loose boxes make a half look like less."""
SHAPES, WHOLE_FAVOUR = (1.2, 1.6), (3, 40)
"""By a crop's height over its width. It is worse to miss a whole body than a part."""
LAYOUT_SIZE, CELL, DIRECTIONS = (48, 24), (6, 4), 6


class PartsCard(BaseModel):
    encoder_sha256: str
    thresholds: dict[Part, Thresholds]


@dataclass(frozen=True)
class PartModel:
    card: PartsCard
    weights: Mapping[str, Floats]

    @classmethod
    def of(cls, encoder: ModelFile) -> "PartModel | None":
        """Find the one beside an encoder's file, unless it was fitted to other weights."""
        path = encoder.path.with_suffix(SUFFIX)
        model = _read(path, path.stat().st_mtime_ns) if path.is_file() else None
        return model if model and model.card.encoder_sha256 == encoder.sha256 else None

    def views(self, crops: Sequence[Pixels], vectors: Floats) -> list[View]:
        """Say what each crop shows, given its ordinary vector too. Its shape only tips a doubt."""
        weights = self.weights
        hidden = clues(crops, vectors) @ weights["hidden"] + weights["hidden.bias"]
        logits = np.maximum(hidden, 0) @ weights["views"] + weights["views.bias"]
        favour = np.tile([FAVOUR.get(view, 1.0) for view in VIEWS], (len(crops), 1))
        favour[:, 0] = np.interp([len(c) / c.shape[1] for c in crops], SHAPES, WHOLE_FAVOUR)
        return [VIEWS[place] for place in (logits + np.log(favour)).argmax(1)]

    def embed(self, encoder: Encoder, pictures: Sequence[tuple[Pixels, Part]]) -> Floats:
        """Describe each picture of a part by what it tells of the whole body's vector."""
        shape = encoder.model.card.architecture
        vectors = encoder.embed([on_canvas(*each, shape.height, shape.width) for each in pictures])
        parts = np.array([part for _, part in pictures])
        for part in map(Part, set(parts)):
            gain, down, up, bias = (
                self.weights[f"{part.name}.{name}"] for name in ("gain", "down", "up", "bias")
            )
            own = vectors[parts == part]
            vectors[parts == part] = unit(gain * own + own @ down @ up + bias)
        return vectors

    def save(self, path: Path) -> None:
        """Write matrices as int8, with a step for each column."""
        tensors: dict[str, np.ndarray] = dict(self.weights)
        for name, weight in self.weights.items():
            if weight.ndim == 2:
                steps = tensors[name + STEPS_SUFFIX] = np.abs(weight).max(0, initial=1e-9) / 127
                tensors[name] = np.rint(weight / steps).astype(np.int8, order="C")
        unfinished = path.with_suffix(".partial")
        unfinished.write_bytes(save(tensors, {CARD_KEY: self.card.model_dump_json()}))
        unfinished.replace(path)


@cache
def _read(path: Path, _changed_at: int) -> PartModel:
    try:
        with safe_open(path, "numpy") as file:
            card = PartsCard.model_validate_json((file.metadata() or {})[CARD_KEY])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValidationError) as error:
        raise ModelError(f"{path} was not written by `crosscam fit-parts`.") from error
    for name in [name for name in weights if name.endswith(STEPS_SUFFIX)]:
        matrix = name.removesuffix(STEPS_SUFFIX)
        weights[matrix] = weights[matrix] * weights.pop(name)
    return PartModel(card, weights)


def clues(crops: Sequence[Pixels], vectors: Floats) -> Floats:
    """Add to each vector where the edges, light and skin tones lie, at about unit scale."""
    (height, width), count = LAYOUT_SIZE, len(crops)
    small = stack(crops, height, width).reshape(-1, width, 3)
    planes = cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb).reshape(count, height, width, 3)
    light, red = (planes[..., plane].astype(np.float32) for plane in (0, 1))
    down, across = np.gradient(light, axis=(1, 2))
    direction = np.rint(np.arctan2(down, across) * (DIRECTIONS / np.pi)).astype(int) % DIRECTIONS
    columns = width // CELL[1]
    cell = np.arange(count * height)[:, None] // CELL[0] * columns + np.arange(width) // CELL[1]
    bins = cell.ravel() * DIRECTIONS + direction.ravel()
    sums = np.bincount(bins, np.hypot(down, across).ravel(), (cell.max() + 1) * DIRECTIONS)
    edges = sums.reshape(count, -1, DIRECTIONS)
    strength = np.linalg.norm(edges, axis=2, keepdims=True)
    edges = edges / (strength + strength.mean(1, keepdims=True) + 1)
    found = [2 * np.sqrt(edges).reshape(count, -1) - 0.7, vectors * np.sqrt(vectors.shape[1]) / 2]
    for plane in (light, red):
        coarse = plane.reshape(count, height // 4, 4, width // 4, 4).mean((2, 4)).reshape(count, -1)
        coarse -= coarse.mean(1, keepdims=True)
        found.append(coarse / (2 * coarse.std(1, keepdims=True) + 2))
    return np.hstack(found, dtype=np.float32)
