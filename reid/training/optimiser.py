"""Adam, with its rate over a phase."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from reid.training.recipe import Rates

WARM_UP_SHARE = 0.05


def make_optimiser(learnt: nn.Module, backbone: nn.Module, schedule: Rates) -> Optimizer:
    in_backbone = set(backbone.parameters())
    members: dict[tuple[float, float], list[Tensor]] = {}
    for parameter in learnt.parameters():
        if parameter.requires_grad:
            share = schedule.backbone_rate_share if parameter in in_backbone else 1
            decay = schedule.weight_decay if parameter.ndim > 1 else 0
            members.setdefault((share, decay), []).append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": parameters, "share": share, "weight_decay": decay}
        for (share, decay), parameters in members.items()
    ]
    kind = torch.optim.AdamW if schedule.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, fused=True)


def set_rate(optimiser: Optimizer, schedule: Rates, done: float) -> None:
    """Set the rate for when a share of a phase is done."""
    left = (1 - done) / (1 - WARM_UP_SHARE)
    if done < WARM_UP_SHARE:
        level = done / WARM_UP_SHARE
    else:
        level = left if schedule.decay == "linear" else math.sin(left * math.pi / 2) ** 2
    for group in optimiser.param_groups:
        group["lr"] = schedule.peak_rate * level * group["share"]
