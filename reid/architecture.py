"""The shape of a CCLM network, which travels with its weights."""

from pydantic import BaseModel, ConfigDict, PositiveInt


class Architecture(BaseModel):
    """Everything needed to rebuild a network. Importing it does not import torch."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    backbone: str
    """A timm ResNet or MobileNetV3, with the tag of its ImageNet weights."""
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
    """Length of the stored vector."""

    @property
    def is_transformer(self) -> bool:
        """A transformer has none of CCLM's modules, whatever the switches say."""
        return self.backbone.startswith("vit_")
