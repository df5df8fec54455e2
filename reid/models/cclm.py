"""The CCLM encoder: a backbone with attention, read out by mixed pooling and a pyramid."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reid.architecture import Architecture
from reid.models.backbones import backbone_stages
from reid.models.embedder import Embedder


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


class InstanceNorm(nn.GroupNorm):
    """A group per channel. That form trains faster, and OpenVINO runs the other faster."""

    def forward(self, maps: Tensor) -> Tensor:
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return functional.instance_norm(maps, weight=self.weight, bias=self.bias)
        return super().forward(maps)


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


class CCLM(Embedder):
    """Its branches are the pooled last stage and the pyramid."""

    def __init__(self, architecture: Architecture, *, pretrained: bool = False) -> None:
        stages = backbone_stages(architecture, pretrained=pretrained)
        channels = [output_channels(stage) for stage in stages]
        if architecture.instance_norm:
            stages[0].add_module("instance_norm", InstanceNorm(channels[0], channels[0]))
        pyramid_widths = [4 * architecture.pyramid_width] if architecture.pyramid else []
        super().__init__(architecture, stages, [channels[-1], *pyramid_widths])
        self.attention = nn.ModuleList(
            Attention(count) if architecture.attention else nn.Identity() for count in channels
        )
        self.mixed_pooling = MixedPooling(channels[-1]) if architecture.mixed_pooling else None
        self.pyramid = (
            Pyramid(channels[1:], architecture.pyramid_width) if architecture.pyramid else None
        )

    def stage_maps(self, images: Tensor) -> list[Tensor]:
        maps = self.standardised(images)
        outputs = []
        for stage, attention in zip(self.stages, self.attention, strict=True):
            maps = attention(stage(maps))
            outputs.append(maps)
        return outputs

    def last_maps(self, images: Tensor) -> Tensor:
        return self.stage_maps(images)[-1]

    def branches(self, images: Tensor) -> list[Tensor]:
        maps = self.stage_maps(images)
        pooled = self.mixed_pooling(maps[-1]) if self.mixed_pooling else maps[-1].mean((2, 3))
        return [pooled, self.pyramid(maps[1:])] if self.pyramid else [pooled]


def spatial_max(maps: Tensor) -> Tensor:
    if maps.requires_grad and maps.is_cpu:  # There, pooling is the faster to differentiate.
        return functional.adaptive_max_pool2d(maps, 1).flatten(1)
    return maps.amax((2, 3))


def output_channels(stage: nn.Module) -> int:
    return [module for module in stage.modules() if isinstance(module, nn.Conv2d)][-1].out_channels
