"""Distillation: what larger models make of each training crop, for a student to imitate."""

from itertools import chain
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from reid.model_file import ModelFile
from reid.training.corpus import Corpus, read_images
from reid.training.inventions import Inventions
from reid.training.projection import principal_directions
from reid.training.recipe import Recipe, find_model
from reid.training.sitting import save_whole
from reid.training.stages import fingerprint, has_bfloat16

CPU_BATCH, GPU_BATCH = 64, 1024


def teacher_targets(recipe: Recipe, corpus: Corpus, folder: Path) -> Tensor | None:
    """Return a unit vector per crop and then per invention, joining the teachers' by weight.

    Teachers see each once and unaugmented, so that a step costs no more than without them.
    """
    if not recipe.teachers:
        return None
    dimensions = recipe.architecture.dimensions
    views = [
        teacher.weight**0.5
        * _vectors(find_model(teacher.model, folder), corpus, recipe.inventions, folder)
        for teacher in recipe.teachers
    ]
    joined = torch.cat(views, 1)
    joined -= joined.mean(0)  # A student's batch norms leave it no way to give a constant.
    joined = functional.pad(joined, (0, max(dimensions - joined.shape[1], 0)))
    return functional.normalize(joined @ principal_directions(joined, dimensions))


@torch.no_grad()
def _vectors(teacher: ModelFile, corpus: Corpus, inventions: int, folder: Path) -> Tensor:
    """Saved for the next run, because a slow teacher takes many minutes."""
    identity = fingerprint(teacher.sha256, corpus.fingerprint, inventions)
    saved, device = folder / f"{teacher.name}-{identity}.vectors", corpus.images.device
    if not saved.exists():
        kind, at_once = torch.half, GPU_BATCH
        if corpus.images.is_cpu:
            is_quicker = teacher.card.architecture.is_transformer and has_bfloat16("cpu")
            kind, at_once = torch.bfloat16 if is_quicker else torch.float, CPU_BATCH
        model = teacher.load().to(device, kind, memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = read_images(corpus.crops, model.architecture).to(device)
        invented = Inventions(inventions, len(images), device)
        numbers = torch.arange(inventions, device=device).split(at_once) if inventions else ()
        batches = chain(images.split(at_once), (invented.draw(some, images) for some in numbers))
        vectors = [model(batch.to(kind, memory_format=torch.channels_last)) for batch in batches]
        save_whole(torch.cat(vectors).half(), saved)
    loaded: Tensor = torch.load(saved, map_location=device)
    return loaded.float()
