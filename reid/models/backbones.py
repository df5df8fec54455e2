"""ImageNet networks cut into the four stages that CCLM attaches to."""

import timm
from timm.models import MobileNetV3, ResNet
from torch import nn

from reid.errors import ModelError


def backbone_stages(name: str, *, pretrained: bool) -> list[nn.Module]:
    """Return stages with output strides 4, 8, 16 and 16. The first includes the stem."""
    net = timm.create_model(name, pretrained=pretrained)
    stages: list[nn.Module]
    if isinstance(net, ResNet):
        layers = [net.get_submodule(f"layer{number}") for number in range(1, 5)]
        stages = [nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, layers[0]), *layers[1:]]
    elif isinstance(net, MobileNetV3):
        blocks = list(net.blocks)
        groups = [[net.conv_stem, net.bn1, *blocks[:2]], blocks[2:3], blocks[3:5], blocks[5:]]
        stages = [nn.Sequential(*group) for group in groups]
    else:
        raise ModelError(f"The backbone must be a ResNet or a MobileNetV3, not {name}.")
    for module in stages[-1].modules():
        if isinstance(module, nn.Conv2d):
            module.stride = (1, 1)
    return stages
