"""Distillation: what larger models make of each training crop, for a student to imitate."""

import hashlib
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from reid.model_file import ModelFile
from reid.training.projection import principal_directions
from reid.training.recipe import Recipe, find_model
from reid.training.sitting import save_whole

BATCH = 64


def teacher_targets(recipe: Recipe, images: Tensor, folder: Path) -> Tensor | None:
    """Return a unit vector per crop, that joins the teachers' by their weights.

    Teachers see each crop once and unaugmented, so that a step costs no more than without them.
    """
    if not recipe.teachers:
        return None
    dimensions = recipe.architecture.dimensions
    views = [
        teacher.weight**0.5 * _vectors(find_model(teacher.model, folder), images, folder)
        for teacher in recipe.teachers
    ]
    joined = torch.cat(views, 1)
    joined -= joined.mean(0)  # A student's batch norms leave it no way to give a constant.
    joined = functional.pad(joined, (0, max(dimensions - joined.shape[1], 0)))
    return functional.normalize(joined @ principal_directions(joined, dimensions))


@torch.no_grad()
def _vectors(teacher: ModelFile, images: Tensor, folder: Path) -> Tensor:
    """Saved for the next run, because a slow teacher takes many minutes."""
    identity = hashlib.sha256(teacher.sha256.encode())
    identity.update(images.permute(0, 2, 3, 1).contiguous().cpu().numpy().data)
    saved = folder / f"{teacher.name}-{identity.hexdigest()[:12]}.vectors"
    if not saved.exists():
        model = teacher.load().to(images.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        size = model.architecture.height, model.architecture.width
        vectors = [
            model(functional.interpolate(batch.float(), size, mode="bilinear"))
            for batch in images.split(BATCH)
        ]
        save_whole(torch.cat(vectors), saved)
    loaded: Tensor = torch.load(saved, map_location=images.device)
    return loaded
