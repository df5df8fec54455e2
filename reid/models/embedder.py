"""What every encoder network shares: pixels in, branches joined, one unit vector out."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reid.architecture import Architecture
from reid.errors import ModelError

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)


class Embedder(nn.Module):
    """Turns `(batch, 3, height, width)` RGB values from 0 to 255 into unit vectors."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self, architecture: Architecture, stages: list[nn.Module], branch_widths: list[int]
    ) -> None:
        super().__init__()
        if architecture.dimensions > sum(branch_widths):
            raise ModelError(f"This network gives at most {sum(branch_widths)} dimensions.")
        self.architecture, self.branch_widths = architecture, branch_widths
        self.stages = nn.ModuleList(stages)
        self.necks = nn.ModuleList(nn.BatchNorm1d(width) for width in branch_widths)
        if not architecture.fusion:
            self.projection = nn.Linear(sum(branch_widths), architecture.dimensions, bias=False)
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEVIATION).view(1, 3, 1, 1))

    def standardised(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.deviation

    def last_maps(self, images: Tensor) -> Tensor:
        """Return `(batch, channels, rows, columns)` activations, for heat maps."""
        raise NotImplementedError

    def branches(self, images: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def features(self, images: Tensor) -> list[Tensor]:
        """Return each branch, batch-normalised."""
        pairs = zip(self.necks, self.branches(images), strict=True)
        return [neck(branch) for neck, branch in pairs]

    def joined(self, images: Tensor) -> Tensor:
        return join(self.features(images))

    def forward(self, images: Tensor) -> Tensor:
        return functional.normalize(self.projection(self.joined(images)))


def join(branches: list[Tensor]) -> Tensor:
    """Put the branches side by side, each at unit length."""
    return torch.cat([functional.normalize(branch) for branch in branches], 1)
