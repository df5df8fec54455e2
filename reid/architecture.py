"""The shape of a network, which travels with its weights."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class Fusion(BaseModel):
    """What makes a network part-fusion, which has none of CCLM's modules."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    stages: tuple[Literal[1, 2, 3, 4, 5], ...] = Field(min_length=1)
    """The groups of VGG16's convolutions that FC6 reads. The paper has only the fifth."""


class Architecture(BaseModel):
    """Everything needed to rebuild a network. Importing it does not import torch."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    backbone: str
    """A timm ResNet, MobileNetV3, ViT or VGG16, with the tag of its ImageNet weights."""
    height: PositiveInt
    width: PositiveInt
    last_stage_blocks: PositiveInt | None = None
    """Keep only this many. With last stride 1 they are the slowest part."""
    instance_norm: bool = False
    """After the first stage, where it removes much of a camera's contrast and tint."""
    attention: bool = True
    mixed_pooling: bool = True
    """Without it, the last stage is averaged."""
    pyramid: bool = True
    pyramid_width: PositiveInt = 256
    """Channels of the two finer pyramid levels. The coarsest has twice as many."""
    dimensions: PositiveInt
    """Length of the stored vector. In part-fusion, each part's FC6 gives half of it."""
    fusion: Fusion | None = None

    @property
    def is_transformer(self) -> bool:
        """A transformer has none of CCLM's modules, whatever the switches say."""
        return self.backbone.startswith("vit_")
