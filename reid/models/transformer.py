"""A vision transformer as an encoder. It is too slow to deploy on a CPU, and a good teacher."""

from typing import cast

import timm
import torch
from timm.layers.patch_dropout import PatchDropout
from timm.models import VisionTransformer
from torch import Tensor, nn

from reid.architecture import Architecture
from reid.models.embedder import Embedder

DROPPED_PATCHES = 0.25
"""Training hides this share of the patches, which acts as occlusion and saves as much time."""


class Transformer(Embedder):
    """Its branches are the class token and the mean of the patch tokens."""

    def __init__(self, architecture: Architecture, *, pretrained: bool = False) -> None:
        size = architecture.height, architecture.width
        net = cast(
            VisionTransformer, timm.create_model(architecture.backbone, pretrained, img_size=size)
        )
        first = len(net.blocks) // 3
        later = nn.Sequential(*net.blocks[first:], net.norm)
        net.blocks, net.norm = net.blocks[:first], nn.Identity()
        super().__init__(architecture, [net, later], [net.embed_dim] * 2)
        self._grid, self._prefix = net.patch_embed.grid_size, net.num_prefix_tokens
        # Held here as well, so that it goes on dropping when the first stage is frozen.
        self.patch_dropout = net.patch_drop = PatchDropout(DROPPED_PATCHES, self._prefix)

    def tokens(self, images: Tensor) -> Tensor:
        self.patch_dropout.train(self.training)
        first = cast(VisionTransformer, self.stages[0])
        tokens: Tensor = self.stages[1](first.forward_features(self.standardised(images)))
        return tokens

    def last_maps(self, images: Tensor) -> Tensor:
        return torch.unflatten(self.tokens(images)[:, self._prefix :].mT, 2, self._grid)

    def branches(self, images: Tensor) -> list[Tensor]:
        tokens = self.tokens(images)
        return [tokens[:, 0], tokens[:, self._prefix :].mean(1)]
