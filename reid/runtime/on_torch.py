"""PyTorch as a runner: half precision on CUDA, or the float32 reference on a CPU."""

import threading
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from reid.crops import Floats, Pixels
from reid.runtime.contract import Network


class FromPixels(nn.Module):
    """Takes bytes as decoders give them, so that casting happens on the device."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        output: Tensor = self.network(images.permute(0, 3, 1, 2).float())
        return output


class TorchRunner:
    parallel_calls = 1

    def __init__(self, network: Network, device: Literal["cpu", "cuda"]) -> None:
        self._device, self._half = device, device == "cuda"
        self.description = "CUDA, float16" if self._half else "PyTorch on the CPU, float32"
        self.batch_size = network.gpu_batch_size if self._half else network.cpu_batch_sizes[0]
        self._module = FromPixels(network.build()).eval()
        self._module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._turn = threading.Lock()  # YOLO heads keep per-call state on the module.

    def prepare(self, height: int, width: int) -> None:
        self(np.zeros((1, height, width, 3), np.uint8))

    def __call__(self, images: Pixels) -> Floats:
        half = torch.autocast("cuda", torch.float16, enabled=self._half)
        with self._turn, torch.inference_mode(), half:
            batches = torch.tensor(images, device=self._device).split(self.batch_size)
            return torch.cat([self._module(batch) for batch in batches]).float().cpu().numpy()
