"""ImageNet networks cut into the four stages that CCLM attaches to."""

import timm
from timm.models import MobileNetV3, ResNet
from torch import nn

from reid.architecture import Architecture
from reid.errors import ModelError


def backbone_stages(architecture: Architecture, *, pretrained: bool) -> list[nn.Module]:
    """Return stages with output strides 4, 8, 16 and 16. The first includes the stem."""
    name, kept = architecture.backbone, slice(architecture.last_stage_blocks)
    net = timm.create_model(name, pretrained=pretrained)
    stages: list[nn.Module]
    if isinstance(net, ResNet):
        layers = [net.get_submodule(f"layer{number}") for number in range(1, 5)]
        first = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, layers[0])
        stages = [first, *layers[1:3], nn.Sequential(*list(layers[3].children())[kept])]
    elif isinstance(net, MobileNetV3):
        blocks = list(net.blocks)
        blocks[5] = nn.Sequential(*list(blocks[5].children())[kept])
        groups = [[net.conv_stem, net.bn1, *blocks[:2]], blocks[2:3], blocks[3:5], blocks[5:]]
        stages = [nn.Sequential(*group) for group in groups]
    else:
        raise ModelError(f"The backbone must be a ResNet, MobileNetV3 or ViT, not {name}.")
    for module in stages[-1].modules():
        if isinstance(module, nn.Conv2d):
            module.stride = (1, 1)
    return stages
