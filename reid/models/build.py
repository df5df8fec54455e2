"""The network that an architecture describes."""

from reid.architecture import Architecture
from reid.models.cclm import CCLM
from reid.models.embedder import Embedder
from reid.models.transformer import Transformer


def build_network(architecture: Architecture, *, pretrained: bool = False) -> Embedder:
    """With `pretrained`, the backbone starts from its published weights."""
    kind = Transformer if architecture.is_transformer else CCLM
    return kind(architecture, pretrained=pretrained)
