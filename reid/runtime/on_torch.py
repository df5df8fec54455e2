"""PyTorch as a runner: half precision on CUDA, or the float32 reference on a CPU."""

import threading
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from reid.crops import Floats, Pixels
from reid.runtime.contract import Network

SHAPES_KEPT = 32
_gpu_turn = threading.Lock()
"""One for all models, since nothing else may use the GPU while a graph is recorded."""


class FromPixels(nn.Module):
    """Takes bytes as decoders give them, so that casting happens on the device."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        output: Tensor = self.network(images.permute(0, 3, 1, 2).float())
        return output


class ReferenceRunner:
    description = "PyTorch on the CPU, float32"
    parallel_calls = 1

    def __init__(self, network: Network) -> None:
        self.batch_size = network.cpu_batch_sizes[0]
        self._module = FromPixels(network.build()).eval()
        self._module.to(memory_format=torch.channels_last)

    def prepare(self, height: int, width: int) -> None:
        """A first call costs no more than a later one."""

    @torch.inference_mode()
    def __call__(self, images: Pixels) -> Floats:
        batches = torch.tensor(images).split(self.batch_size)
        return torch.cat([self._module(batch) for batch in batches]).numpy()


class CudaRunner:
    """Launching these networks' kernels takes longer than running them, so it replays graphs."""

    description = "CUDA, float16"
    parallel_calls = 1

    def __init__(self, network: Network) -> None:
        self.batch_size, self._is_one_graph = network.gpu_batch_size, network.is_one_graph
        self._module = FromPixels(network.build()).eval()
        for layer in self._module.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.half()
        with _gpu_turn:
            self._module.to("cuda", memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._recorded = lru_cache(SHAPES_KEPT)(self._record)
        self._memory = torch.cuda.graph_pool_handle()

    def prepare(self, height: int, width: int) -> None:
        for count in {self._padded(count) for count in range(1, self.batch_size + 1)}:
            self(np.zeros((count, height, width, 3), np.uint8))

    @torch.inference_mode()
    def __call__(self, images: Pixels) -> Floats:
        with _gpu_turn:
            batches = torch.tensor(images, device="cuda").split(self.batch_size)
            run = self._replay if self._is_one_graph else self._run
            return torch.cat([run(batch) for batch in batches]).cpu().numpy()

    def _padded(self, count: int) -> int:
        """Each shape is recorded apart, so a batch is filled up to one of three sizes."""
        return next(size for size in (1, self.batch_size // 4, self.batch_size) if size >= count)

    def _run(self, batch: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.float16, cache_enabled=False):
            output: Tensor = self._module(batch)
        return output.float()

    def _replay(self, batch: Tensor) -> Tensor:
        return self._recorded((self._padded(len(batch)), *batch.shape[1:]))(batch)

    def _record(self, shape: tuple[int, ...]) -> Callable[[Tensor], Tensor]:
        inputs, graph = torch.zeros(shape, dtype=torch.uint8, device="cuda"), torch.cuda.CUDAGraph()
        self._run(inputs)  # Libraries set themselves up on first use, which cannot be recorded.
        with torch.cuda.graph(graph, self._memory, capture_error_mode="thread_local"):
            outputs = self._run(inputs)

        def replay(batch: Tensor) -> Tensor:
            inputs[: len(batch)] = batch
            graph.replay()
            return outputs[: len(batch)].clone()

        return replay
