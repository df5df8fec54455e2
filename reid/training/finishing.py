"""What a trained network still needs before use: a projection, int8 ranges and thresholds."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from reid.datasets import list_crops
from reid.int8 import measure_ranges
from reid.model_file import Card, Thresholds, save_model
from reid.models.cclm import CCLM
from reid.training.augment import augment
from reid.training.corpus import read_images
from reid.training.trainer import Trainer

BATCH = 64
PROJECTION_CROPS = 8192
RANGE_CROPS = 1024
STRANGERS_ABOVE_POSSIBLE = 0.03
STRANGERS_ABOVE_STRONG = 0.001


@torch.no_grad()
def finish(trainer: Trainer, data_folder: Path, output: Path) -> None:
    model, recipe, images = trainer.model.eval(), trainer.recipe, trainer.corpus.images
    torch.manual_seed(recipe.seed)
    sample = images[torch.randperm(len(images))[:PROJECTION_CROPS]]
    fit_projection(model, sample)
    varied = (augment(b.float(), recipe.augmentation) for b in sample[:RANGE_CROPS].split(BATCH))
    ranges = measure_ranges(model, int8_layers(model), varied)

    held_out = list_crops(data_folder / recipe.held_out.folder, recipe.held_out.layout)
    held_out = held_out[:: recipe.held_out.every]
    held_out_images = read_images(held_out, recipe.architecture).to(images.device)
    vectors = torch.cat([model(batch.float()) for batch in held_out_images.split(BATCH)])
    card = Card(
        architecture=recipe.architecture,
        thresholds=thresholds(vectors, [crop.person for crop in held_out]),
        activation_ranges=ranges,
        terms=recipe.terms,
    )
    save_model(model, card, output)


def fit_projection(model: CCLM, images: Tensor) -> None:
    """Keep the directions that carry most of both branches, which preserves their cosines."""
    joined = torch.cat([model.joined(batch.float()) for batch in images.split(BATCH)])
    _, directions = torch.linalg.eigh(joined.T @ joined)
    model.projection.weight.copy_(directions.flip(1)[:, : model.architecture.dimensions].T)


def int8_layers(model: CCLM) -> list[str]:
    """Name the wide convolutions, which take most of the time.

    Narrowing ones stay in floating point: int8 there cost 0.6 mAP for a tenth more speed.
    """
    return [
        name
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Conv2d)
        and layer.groups == 1
        and 64 <= layer.in_channels <= layer.out_channels
        and ".se." not in name
    ]


def thresholds(vectors: Tensor, people: list[str]) -> Thresholds:
    """Find the similarities that only a set share of pairs of strangers reach."""
    names = np.array(people)
    strangers = (vectors @ vectors.T).cpu().numpy()[names[:, None] != names]
    shares = [1 - STRANGERS_ABOVE_POSSIBLE, 1 - STRANGERS_ABOVE_STRONG]
    possible, strong = np.quantile(strangers, shares).round(3).tolist()
    return Thresholds(possible=possible, strong=strong)
