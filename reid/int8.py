"""Measure activation ranges once, and later mark a network for int8 with no data at hand."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from reid.model_file import Ranges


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


class Int8Convolution(nn.Module):
    """Rounds inputs and weights to 8 bits, in the form that OpenVINO turns into int8 kernels."""

    def __init__(self, convolution: nn.Conv2d, low: float, high: float) -> None:
        super().__init__()
        self.convolution = convolution
        self.step = (high - low) / 255
        self.zero = round(-low / self.step)
        # Weights use half their range, or CPUs without VNNI overflow as they add products.
        self.weight_steps = convolution.weight.detach().abs().amax((1, 2, 3)).clamp_min(1e-9) / 63
        self.weight_zeros = torch.zeros(convolution.out_channels, dtype=torch.int32)

    def forward(self, maps: Tensor) -> Tensor:
        maps = torch.fake_quantize_per_tensor_affine(maps, self.step, self.zero, 0, 255)
        weight = torch.fake_quantize_per_channel_affine(
            self.convolution.weight, self.weight_steps, self.weight_zeros, 0, -127, 127
        )
        output: Tensor = self.convolution._conv_forward(maps, weight, self.convolution.bias)
        return output


def apply_ranges(model: nn.Module, ranges: Ranges) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Conv2d) and name in ranges:
            model.set_submodule(name, Int8Convolution(layer, *ranges[name]))
