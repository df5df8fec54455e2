"""The CCLM encoder: a backbone with attention, read out by mixed pooling and a pyramid."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reid.architecture import Architecture
from reid.errors import ModelError
from reid.models.backbones import backbone_stages

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)


class Attention(nn.Module):
    """CBAM: weigh channels, then positions.

    Gates are doubled and start at one, so that a pretrained backbone is at first undisturbed.
    """

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        hidden = max(channels // reduction, 8)
        self.squeeze = nn.Linear(channels, hidden, bias=False)
        self.expand = nn.Linear(hidden, channels, bias=False)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        nn.init.zeros_(self.expand.weight)
        nn.init.zeros_(self.spatial.weight)

    def forward(self, maps: Tensor) -> Tensor:
        hidden = self.squeeze(spatial_max(maps)).relu() + self.squeeze(maps.mean((2, 3))).relu()
        maps = maps * (2 * self.expand(hidden).sigmoid())[:, :, None, None]
        summary = torch.cat([maps.amax(1, keepdim=True), maps.mean(1, keepdim=True)], 1)
        attended: Tensor = maps * (2 * self.spatial(summary).sigmoid())
        return attended


class MixedPooling(nn.Module):
    """R(max) + R(mean - max), where each R is its own linear layer, batch norm and ReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.peak, self.contrast = (
            nn.Sequential(
                nn.Linear(channels, channels, bias=False), nn.BatchNorm1d(channels), nn.ReLU()
            )
            for _ in range(2)
        )

    def forward(self, maps: Tensor) -> Tensor:
        peak = spatial_max(maps)
        mixed: Tensor = self.peak(peak) + self.contrast(maps.mean((2, 3)) - peak)
        return mixed


class Pyramid(nn.Module):
    """Merge each of the last three stages with the next, and average to `4 * width` values."""

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.merges = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()
            )
            for _ in range(2)
        )
        self.top = nn.Linear(channels[-1], 2 * width)

    def forward(self, stages: list[Tensor]) -> Tensor:
        fine, middle, coarse = (
            conv(maps) for conv, maps in zip(self.laterals, stages, strict=True)
        )
        enlarged = functional.interpolate(middle, size=fine.shape[2:], mode="bilinear")
        merged = [self.merges[0](fine + enlarged), self.merges[1](middle + coarse)]
        # Averaging before the linear layer equals a 1x1 convolution before averaging.
        top = self.top(stages[-1].mean((2, 3)))
        return torch.cat([*(maps.mean((2, 3)) for maps in merged), top], 1)


class CCLM(nn.Module):
    """Turns `(batch, 3, height, width)` RGB values from 0 to 255 into unit vectors."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture, *, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.stages = nn.ModuleList(backbone_stages(architecture.backbone, pretrained=pretrained))
        channels = [output_channels(stage) for stage in self.stages]
        self.attention = nn.ModuleList(
            Attention(count) if architecture.attention else nn.Identity() for count in channels
        )
        self.mixed_pooling = MixedPooling(channels[-1]) if architecture.mixed_pooling else None
        self.pyramid = (
            Pyramid(channels[1:], architecture.pyramid_width) if architecture.pyramid else None
        )
        self.branch_widths = [
            channels[-1],
            *([4 * architecture.pyramid_width] if self.pyramid else []),
        ]
        if architecture.dimensions > sum(self.branch_widths):
            raise ModelError(f"This network gives at most {sum(self.branch_widths)} dimensions.")
        self.necks = nn.ModuleList(nn.BatchNorm1d(width) for width in self.branch_widths)
        self.projection = nn.Linear(sum(self.branch_widths), architecture.dimensions, bias=False)
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEVIATION).view(1, 3, 1, 1))

    def stage_maps(self, images: Tensor) -> list[Tensor]:
        maps = (images - self.mean) / self.deviation
        outputs = []
        for stage, attention in zip(self.stages, self.attention, strict=True):
            maps = attention(stage(maps))
            outputs.append(maps)
        return outputs

    def features(self, images: Tensor) -> list[Tensor]:
        """Return the batch-normalised outputs of the pooling branch and the pyramid branch."""
        maps = self.stage_maps(images)
        pooled = [self.mixed_pooling(maps[-1]) if self.mixed_pooling else maps[-1].mean((2, 3))]
        if self.pyramid:
            pooled.append(self.pyramid(maps[1:]))
        return [neck(branch) for neck, branch in zip(self.necks, pooled, strict=True)]

    def joined(self, images: Tensor) -> Tensor:
        """Return each branch at unit length, side by side."""
        return torch.cat([functional.normalize(branch) for branch in self.features(images)], 1)

    def forward(self, images: Tensor) -> Tensor:
        return functional.normalize(self.projection(self.joined(images)))


def spatial_max(maps: Tensor) -> Tensor:
    if maps.requires_grad:  # Pooling is the faster to differentiate, and `amax` to run.
        return functional.adaptive_max_pool2d(maps, 1).flatten(1)
    return maps.amax((2, 3))


def output_channels(stage: nn.Module) -> int:
    return [module for module in stage.modules() if isinstance(module, nn.Conv2d)][-1].out_channels
