"""Crops to vectors, by the one path that indexing, search and `crosscam embed` share."""

from collections.abc import Sequence

import numpy as np

from reid import runtime
from reid.crops import Floats, Pixels, stack
from reid.model_file import ModelFile


class Encoder:
    def __init__(self, model: ModelFile, options: runtime.Options) -> None:
        self.model = model
        architecture = model.card.architecture
        self._size = architecture.height, architecture.width
        network = runtime.Network(
            name=model.name,
            fingerprint=model.sha256,
            build=model.load,
            example_size=self._size,
            cpu_batch_sizes=(16, 4, 2, 1),
            gpu_batch_size=256,
            bears_bfloat16=not architecture.fusion,
            activation_ranges=model.card.activation_ranges,
        )
        self.runner = runtime.load(network, options)

    def prepare(self) -> None:
        self.runner.prepare(*self._size)

    def embed(self, crops: Sequence[Pixels]) -> Floats:
        """Return one unit vector per crop, as `(count, dimensions)`."""
        if not crops:
            return np.empty((0, self.model.card.architecture.dimensions), np.float32)
        return self.runner(stack(crops, *self._size))


def mean_vector(vectors: Floats) -> Floats:
    """Describe one person by the direction that their crops share."""
    total: Floats = vectors.sum(0)
    return total / np.linalg.norm(total)
