"""VGG16's convolutions in their five groups, and its ImageNet weights."""

import timm
from torch import Tensor, nn
from torchvision.models.vgg import cfgs, make_layers

CHANNELS = {1: 64, 2: 128, 3: 256, 4: 512, 5: 512}
STRIDES = {1: 2, 2: 4, 3: 8, 4: 16, 5: 16}
"""The last group has no pooling, because pooling over a box takes its place."""
FC_WIDTH = 4096
_FIRST_LAYERS = (0, 5, 10, 17, 24, 30)


def convolution_groups() -> list[nn.Module]:
    """Layers keep the numbers that they have in the published weights."""
    layers = make_layers(cfgs["D"])
    return [layers[_FIRST_LAYERS[group - 1] : _FIRST_LAYERS[group]] for group in CHANNELS]


def published_weights(backbone: str) -> dict[str, Tensor]:
    return dict(timm.create_model(backbone, pretrained=True).state_dict())
