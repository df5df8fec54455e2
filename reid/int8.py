"""Measure activation ranges once, and later mark a network for int8 with no data at hand."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from reid.model_file import Ranges

STORED_LEVELS = 127
CPU_LEVELS = 63
"""Weights use half their range, or CPUs without VNNI overflow as they add products."""


@torch.no_grad()
def measure_ranges(model: nn.Module, layers: list[str], batches: Iterable[Tensor]) -> Ranges:
    """Average each layer's extreme inputs over batches, so that one outlier costs no precision."""
    extremes: dict[str, list[Tensor]] = defaultdict(list)

    def record(name: str, _layer: nn.Module, inputs: tuple[Tensor]) -> None:
        extremes[name].append(torch.stack([inputs[0].amin(), inputs[0].amax()]))

    with ExitStack() as hooks:
        for name in layers:
            layer = model.get_submodule(name)
            hooks.enter_context(layer.register_forward_pre_hook(partial(record, name)))
        for batch in batches:
            model(batch)
    means = {name: torch.stack(seen).mean(0).tolist() for name, seen in extremes.items()}
    return {name: (min(low, 0), max(high, 1e-6)) for name, (low, high) in means.items()}


def weight_steps(weight: Tensor, levels: int) -> Tensor:
    """Return each output channel's step, shaped to broadcast over the weight."""
    others = tuple(range(1, weight.ndim))
    return weight.detach().abs().amax(others, keepdim=True).clamp_min(1e-9) / levels


class Int8Layer(nn.Module):
    """Rounds inputs and weights to 8 bits, in the form that OpenVINO turns into int8 kernels."""

    def __init__(self, layer: nn.Conv2d | nn.Linear, low: float, high: float) -> None:
        super().__init__()
        self.layer = layer
        self.step = (high - low) / 255
        self.zero = round(-low / self.step)
        self.weight_steps = weight_steps(layer.weight, CPU_LEVELS).flatten()
        self.weight_zeros = torch.zeros(len(layer.weight), dtype=torch.int32)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = torch.fake_quantize_per_tensor_affine(inputs, self.step, self.zero, 0, 255)
        weight = torch.fake_quantize_per_channel_affine(
            self.layer.weight, self.weight_steps, self.weight_zeros, 0, -127, 127
        )
        if isinstance(self.layer, nn.Linear):
            return nn.functional.linear(inputs, weight, self.layer.bias)
        output: Tensor = self.layer._conv_forward(inputs, weight, self.layer.bias)
        return output


def apply_ranges(model: nn.Module, ranges: Ranges) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Conv2d | nn.Linear) and name in ranges:
            model.set_submodule(name, Int8Layer(layer, *ranges[name]))
