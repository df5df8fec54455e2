"""The network that an architecture describes."""

import timm

from reid.architecture import Architecture
from reid.errors import ModelError
from reid.models.cclm import CCLM
from reid.models.embedder import Embedder
from reid.models.part_fusion import PartFusion
from reid.models.transformer import Transformer


def build_network(architecture: Architecture, *, pretrained: bool = False) -> Embedder:
    """With `pretrained`, a backbone other than VGG16 starts from its published weights."""
    if architecture.fusion:
        return PartFusion(architecture)
    known = timm.list_pretrained() + timm.list_models()
    if architecture.backbone not in known:
        raise ModelError(f"timm has no backbone named {architecture.backbone}.")
    kind = Transformer if architecture.is_transformer else CCLM
    return kind(architecture, pretrained=pretrained)
