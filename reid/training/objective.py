"""The loss of one batch in either phase, with the weights that only training needs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reid.models.embedder import Embedder, join
from reid.training.consistency import CrossConsistency
from reid.training.losses import batch_hard_triplet, cluster_centre, cosine_softmax, imitation
from reid.training.recipe import Recipe


class Objective(nn.Module):
    """Nothing here reads a value back from the device, so a GPU can replay it as one graph."""

    def __init__(self, model: Embedder, recipe: Recipe, people: int, in_bfloat16: bool) -> None:
        super().__init__()
        self.model, self._losses, self._in_bfloat16 = model, recipe.losses, in_bfloat16
        self._crops_per_person = recipe.schedule.crops_per_person
        widths = model.branch_widths
        self.centres = nn.ParameterList(0.05 * torch.randn(people, width) for width in widths)
        if recipe.schedule.phase_one_steps:
            self.consistency = CrossConsistency(widths[0], people)

    def phase_one(self, images: Tensor, people: Tensor, camera_groups: Tensor) -> Tensor:
        loss: Tensor = self.consistency(self._features(images)[0], people, camera_groups)
        return loss

    def phase_two(
        self, images: Tensor, people: Tensor, margin: Tensor, targets: Tensor | None
    ) -> Tensor:
        """Images beyond the named people are inventions.

        The cosine margin is a tensor because a changing number would be compiled anew.
        """
        losses, features, terms = self._losses, self._features(images), []
        for branch, centres in zip(features, self.centres, strict=True):
            vectors = functional.normalize(branch[: len(people)])
            terms.append(
                cosine_softmax(
                    vectors, people, centres, losses.cosine_scale, margin, losses.label_smoothing
                )
            )
            if losses.triplet:
                terms.append(batch_hard_triplet(vectors, people, losses.triplet_margin))
            if losses.centre:
                terms.append(cluster_centre(vectors, self._crops_per_person, losses.centre_margin))
        if targets is not None:
            projected = functional.normalize(self.model.projection(join(features)))
            terms.append(losses.imitation * imitation(projected, targets))
        return torch.stack(terms).sum()

    def _features(self, images: Tensor) -> list[Tensor]:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self._in_bfloat16):
            features = self.model.features(images)
        return [branch.float() for branch in features]
