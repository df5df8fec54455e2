"""Going on from a trained model, which may be larger than the new one."""

import torch
from torch import Tensor
from torch.nn import functional

from reid.errors import ModelError
from reid.model_file import ModelFile
from reid.models.embedder import Embedder, join
from reid.training.corpus import Corpus
from reid.training.objective import Objective
from reid.training.projection import ridge

BATCH = 64
CROPS_PER_PERSON = 3


def inherit(model: Embedder, source: ModelFile) -> None:
    """Copy each tensor that both models have, as far as their shapes overlap."""
    if source.card.architecture.backbone != model.architecture.backbone:
        raise ModelError(
            f"{source.path} has the backbone {source.card.architecture.backbone}, "
            f"so a {model.architecture.backbone} cannot start from it."
        )
    theirs = source.load().state_dict()
    for name, own in model.state_dict().items():
        if name in theirs:
            shared = tuple(map(slice, map(min, own.shape, theirs[name].shape)))
            own[shared] = theirs[name][shared]


@torch.no_grad()
def fit_heads(objective: Objective, corpus: Corpus, targets: Tensor | None) -> None:
    """Fit the layers that only training has, or their first gradients would undo the model."""
    model, centres = objective.model, objective.centres
    crops = torch.cat([own[torch.randperm(len(own))[:CROPS_PER_PERSON]] for own in corpus.people])
    crops = crops[torch.randperm(len(crops))].to(corpus.images.device)
    model.train()  # Batch statistics, because a cut-down model's stored ones no longer hold.
    model.stages[0].eval()
    batches = crops.tensor_split(max(len(crops) // BATCH, 1))
    outputs = [model.features(corpus.images[batch].float()) for batch in batches]
    branches = [torch.cat(branch) for branch in zip(*outputs, strict=True)]
    for branch, own in zip(branches, centres, strict=True):
        sums = torch.zeros_like(own).index_add_(0, corpus.person_of_crop[crops], branch)
        own.copy_(functional.normalize(sums) * own.norm(dim=1, keepdim=True))
    if targets is not None:
        model.projection.weight.copy_(ridge(join(branches), targets[crops]).T)
