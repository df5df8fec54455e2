"""VGG16's ImageNet weights, fitted into part-fusion's layers."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from reid.int8 import CPU_LEVELS, weight_steps
from reid.models.part_fusion import GRIDS, PartLayer


def load_convolutions(stages: nn.ModuleList, published: Mapping[str, Tensor]) -> None:
    """Round them as the int8 path will, so that the layers above learn from what they will get."""
    for stage in stages:
        for name, own in stage.state_dict().items():
            theirs = published[f"features.{name}"]
            if theirs.ndim > 1:
                steps = weight_steps(theirs, CPU_LEVELS)
                theirs = (theirs / steps).round() * steps
            own.copy_(theirs)


@torch.no_grad()
def load_dense_layers(layer: PartLayer, fc7: nn.Linear, published: Mapping[str, Tensor]) -> None:
    """Take FC6's and FC7's first units. FC6's 7 by 7 grid is folded to the part's smaller one."""
    width = fc7.in_features
    fc7.weight.copy_(published["pre_logits.fc2.weight"][:width, :width, 0, 0])
    for stage, own in zip(layer.stages, layer.fc6.weight.split(layer.sizes, 1), strict=True):
        if stage == 5:
            whole, grid = published["pre_logits.fc1.weight"][:width], GRIDS[layer.part][stage]
            folded = functional.adaptive_avg_pool2d(whole, (grid.rows, len(grid.columns)))
            own.copy_(folded.flatten(1))
