"""What a trained network still needs before use: a projection, int8 ranges and thresholds."""

from pathlib import Path

import torch
from torch import Tensor, nn

from reid.int8 import measure_ranges
from reid.model_file import Card, save_model
from reid.models.embedder import Embedder
from reid.training.augment import augment
from reid.training.calibration import thresholds
from reid.training.corpus import read_images
from reid.training.projection import principal_directions, within_person_whitening
from reid.training.trainer import Trainer

BATCH = 64
PROJECTION_CROPS = 8192
RANGE_CROPS = 1024


@torch.no_grad()
def finish(trainer: Trainer, output: Path) -> None:
    model, recipe, corpus = trainer.model.eval(), trainer.recipe, trainer.corpus
    torch.manual_seed(recipe.seed)
    chosen = torch.randperm(len(corpus.images))[:PROJECTION_CROPS]
    sample = corpus.images[chosen]
    fit_projection(model, sample, corpus.person_of_crop[chosen])
    varied = (augment(b.float(), recipe.augmentation) for b in sample[:RANGE_CROPS].split(BATCH))
    ranges = measure_ranges(model, int8_layers(model), varied)

    held_out_images = read_images(corpus.held_out, recipe.architecture).to(sample.device)
    vectors = torch.cat([model(batch.float()) for batch in held_out_images.split(BATCH)])
    card = Card(
        architecture=recipe.architecture,
        thresholds=thresholds(vectors.cpu().numpy(), corpus.held_out),
        activation_ranges=ranges,
        terms=recipe.terms,
    )
    save_model(model, card, output)


def fit_projection(model: Embedder, images: Tensor, people: Tensor) -> None:
    """Play down what varies within a person, and keep the directions that then carry most."""
    joined = torch.cat([model.joined(batch.float()) for batch in images.split(BATCH)])
    whitening = within_person_whitening(joined, people)
    kept = principal_directions(joined @ whitening, model.architecture.dimensions)
    model.projection.weight.copy_((whitening @ kept).T)


def int8_layers(model: Embedder) -> list[str]:
    """Name the layers that take most of the time, and bear rounding."""
    if model.architecture.is_transformer:
        return []
    return [
        name
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Conv2d | nn.Linear)
        and getattr(layer, "groups", 1) == 1
        and not name.startswith(("stages.0.", "attention."))
        and ".se." not in name
    ]
