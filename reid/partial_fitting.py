"""Fit a part model to an encoder, whose own weights stay as they are."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from reid.crops import Floats, Pixels, resize
from reid.datasets import LabelledCrop, list_crops
from reid.encoder import Encoder
from reid.matching import unit
from reid.model_file import Thresholds
from reid.partial import VIEWS, Part, View, on_canvas, shared_part
from reid.partial_model import SUFFIX, PartModel, PartsCard, clues
from reid.photos import read_photo
from reid.training.calibration import thresholds
from reid.training.partial_views import cut_view, varied_view
from reid.training.recipe import BaseRecipe

VIEWS_PER_CROP, WHOLE_SHARE = 4, 0.35
HIDDEN, EPOCHS, BATCH = 128, 12, 256
CROPS_PER_MAP, RANK = 9000, 48
RIDGE = 1
"""It draws a map towards leaving vectors as they are, which keeps what other sites need."""


def fit(encoder: Encoder, recipe: BaseRecipe, data: Path, report: Callable[[str], None]) -> Path:
    """Use a recipe's sets and seed, and return the file written beside the encoder's."""
    *sets, held_out = (
        list_crops(data / source.folder, source.layout)[:: source.every]
        for source in (*recipe.sets, recipe.held_out)
    )
    random = np.random.default_rng(recipe.seed)
    crops = [resize(read_photo(crop.path), 128, 64) for own in sets for crop in own]
    crops = [crops[place] for place in random.permutation(len(crops))]
    report("Learning to tell parts.")
    torch.manual_seed(recipe.seed)
    weights = _classifier(*_examples(encoder, crops, random))
    report("Learning what each part tells of the whole.")
    weights |= _maps(encoder, crops[:CROPS_PER_MAP], random)
    model = PartModel(PartsCard(encoder_sha256=encoder.model.sha256, thresholds={}), weights)
    model.card.thresholds = _thresholds(model, encoder, held_out)
    model.save(path := encoder.model.path.with_suffix(SUFFIX))
    return path


def _batches(crops: list[Pixels]) -> list[list[Pixels]]:
    return [crops[start : start + BATCH] for start in range(0, len(crops), BATCH)]


def _embedded(encoder: Encoder, crops: list[Pixels]) -> Floats:
    return np.concatenate([*map(encoder.embed, _batches(crops))])


def _examples(
    encoder: Encoder, crops: list[Pixels], random: np.random.Generator
) -> tuple[Floats, list[int]]:
    found, labels = [], []
    for batch in _batches(crops * VIEWS_PER_CROP):
        drawn = random.integers(1, len(VIEWS), len(batch))
        drawn[random.random(len(batch)) < WHOLE_SHARE] = 0
        shown = [varied_view(c, batch[n - 1], VIEWS[drawn[n]], random) for n, c in enumerate(batch)]
        found.append(clues(shown, encoder.embed(shown)))
        labels += drawn.tolist()
    return np.concatenate(found), labels


def _classifier(examples: Floats, labels: list[int]) -> dict[str, Floats]:
    inputs, targets = torch.from_numpy(examples), torch.tensor(labels)
    layers = {"hidden": nn.Linear(inputs.shape[1], HIDDEN), "views": nn.Linear(HIDDEN, len(VIEWS))}
    network = nn.Sequential(layers["hidden"], nn.ReLU(), nn.Dropout(0.2), layers["views"])
    batches = [b for _ in range(EPOCHS) for b in torch.randperm(len(inputs)).split(BATCH)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, len(batches))
    for batch in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs[batch]), targets[batch]).backward()
        optimiser.step()
        schedule.step()
    weights = {name: layer.weight.T for name, layer in layers.items()}
    weights |= {f"{name}.bias": layer.bias for name, layer in layers.items()}
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def _maps(encoder: Encoder, crops: list[Pixels], random: np.random.Generator) -> dict[str, Floats]:
    shape, wholes, weights = encoder.model.card.architecture, _embedded(encoder, crops), {}
    for part in list(Part)[1:]:
        cuts = (cut_view(crop, View(part), random) for crop in crops)
        placed = [on_canvas(cut, part, shape.height, shape.width) for cut in cuts]
        for name, weight in _linear_map(_embedded(encoder, placed), wholes).items():
            weights[f"{part.name}.{name}"] = weight
    return weights


def _linear_map(parts: Floats, wholes: Floats) -> dict[str, Floats]:
    """Ridge regression, kept as a gain and the low-rank change that matters most beside it."""
    inputs, targets = parts - parts.mean(0), wholes - wholes.mean(0)
    gram, same = inputs.T @ inputs, np.eye(inputs.shape[1])
    penalty = RIDGE * gram.diagonal().mean() * same
    full = np.linalg.solve(gram + penalty, inputs.T @ targets + penalty)
    gain = np.median(full.diagonal())
    change = full - gain * same
    up = np.linalg.eigh(change.T @ gram @ change).eigenvectors[:, -RANK:].T
    down = change @ up.T
    bias = wholes.mean(0) - parts.mean(0) @ (gain * same + down @ up)
    found = {"gain": [gain], "down": down, "up": up, "bias": bias}
    return {name: np.asarray(weight, np.float32) for name, weight in found.items()}


def _thresholds(
    model: PartModel, encoder: Encoder, held_out: list[LabelledCrop]
) -> dict[Part, Thresholds]:
    """Strangers agree more in a part than in the whole, so each part has its own."""
    crops = [read_photo(crop.path) for crop in held_out]
    wholes, found = _embedded(encoder, crops), {}
    for part in list(Part)[1:]:
        cuts = [View(Part.whole).cut(crop, part) for crop in crops]
        if part == Part.side:
            cuts = [cut[:, : cut.shape[1] // 2] for cut in cuts]
        photos = np.concatenate(
            [model.embed(encoder, [(cut, part) for cut in batch]) for batch in _batches(cuts)]
        )
        stored = unit(wholes + photos) if shared_part(part, Part.whole) else wholes
        found[part] = thresholds(stored, held_out, photos)
    return found
