"""The identity loss of one part's FC6 and FC7, on values that were pooled beforehand."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reid.models.part_fusion import PartLayer
from reid.training.losses import cosine_softmax
from reid.training.recipe import PartSchedule

DEVIATION_FLOOR = 0.1
"""In units of the mean. Without it, channels that people hardly stir are blown up into noise."""
DROPOUT_MASKS = 512
"""Drawing a new mask for every crop would take a CPU longer than the layers do."""


class PartObjective(nn.Module):
    def __init__(
        self,
        layer: PartLayer,
        neck: nn.Module,
        inputs: Tensor,
        people: Tensor,
        schedule: PartSchedule,
    ) -> None:
        """Also set the layer to standardise its `(count, values)` inputs."""
        super().__init__()
        self.layer, self.neck, self._people, self._schedule = layer, neck, people, schedule
        self._inputs = inputs = inputs.float()
        inputs -= layer.mean.copy_(inputs.mean(0))
        deviation = torch.linalg.vector_norm(inputs, dim=0) / len(inputs) ** 0.5
        inputs /= layer.deviation.copy_(deviation + DEVIATION_FLOOR * deviation.mean())
        counts = people.bincount().clamp_min(1)
        sums = inputs.new_zeros(len(counts), inputs.shape[1]).index_add_(0, people, inputs)
        self._person_means = sums / counts[:, None]
        self._masks = functional.dropout(
            inputs.new_ones(DROPOUT_MASKS, inputs.shape[1]), schedule.dropout
        )

        width = layer.fc6.out_features
        self.fc7, self.fc7_neck = nn.Linear(width, width, bias=False), nn.BatchNorm1d(width)
        self.centres = nn.ParameterDict(
            {name: 0.05 * torch.randn(len(counts), width) for name in ("fc6", "fc7")}
        )

    def forward(self) -> Tensor:
        """Draw a batch, and return its loss."""
        schedule = self._schedule
        own, others = torch.randint(len(self._inputs), (2, schedule.batch))
        variation = self._inputs[others] - self._person_means[self._people[others]]
        inputs = self._inputs[own].add_(variation, alpha=schedule.borrowed_variation)
        inputs *= self._masks[torch.randint(DROPOUT_MASKS, (schedule.batch,))]
        outputs = {"fc6": self.neck(self.layer.fc6(inputs))}
        outputs["fc7"] = self.fc7_neck(self.fc7(outputs["fc6"].relu()))
        terms = [
            cosine_softmax(
                functional.normalize(output.float()),
                self._people[own],
                self.centres[name],
                schedule.cosine_scale,
                schedule.cosine_margin,
                schedule.label_smoothing,
            )
            for name, output in outputs.items()
            if schedule.loss_on in (name, "both")
        ]
        return torch.stack(terms).sum()
