"""Phase one: two classifiers, each taught by half the cameras, are made to agree."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

NEW_WEIGHT_SHARE = 0.2
AGREEMENT_WEIGHT = 1.5


class CrossConsistency(nn.Module):
    def __init__(self, width: int, people: int, smoothing: float = 0.1) -> None:
        super().__init__()
        self.classifiers = nn.ModuleList(nn.Linear(width, people, bias=False) for _ in range(2))
        self.averages = copy.deepcopy(self.classifiers).requires_grad_(False)
        self._smoothing = smoothing

    def forward(self, features: Tensor, people: Tensor, groups: Tensor) -> Tensor:
        """Take `(batch, width)` features, and each one's person and camera group (0 or 1)."""
        logits = [classifier(features) for classifier in self.classifiers]
        loss = features.new_zeros(())
        for own, other in ((0, 1), (1, 0)):
            naming = functional.cross_entropy(
                logits[own], people, reduction="none", label_smoothing=self._smoothing
            )
            teacher = self.averages[own](features.detach()).log_softmax(1)
            disagreement = (teacher.exp() * (teacher - logits[other].log_softmax(1))).sum(1)
            member = groups == own
            total = ((naming + AGREEMENT_WEIGHT * disagreement) * member).sum()
            loss = loss + total / member.sum().clamp_min(1)
        return loss

    @torch.no_grad()
    def update_averages(self) -> None:
        pairs = zip(self.averages.parameters(), self.classifiers.parameters(), strict=True)
        for average, live in pairs:
            average.lerp_(live, NEW_WEIGHT_SHARE)
