"""The training loop: seeded, and resumable from a checkpoint."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from reid.errors import ModelError
from reid.models.cclm import CCLM, Attention
from reid.training.augment import augment, mix_style
from reid.training.corpus import Corpus
from reid.training.losses import batch_hard_triplet, cosine_softmax
from reid.training.recipe import Recipe

STEPS_PER_CHECKPOINT = 200
WARM_UP_SHARE = 0.05
MARGIN_RAMP_SHARE = 0.3


class Trainer:
    def __init__(self, recipe: Recipe, data_folder: Path, checkpoint: Path) -> None:
        self.recipe, self.checkpoint, self.step = recipe, checkpoint, 0
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(recipe.seed)
        self.corpus = Corpus(recipe, data_folder, device)
        self.model = CCLM(recipe.architecture, pretrained=not checkpoint.exists())
        self.model.stages[0].requires_grad_(not recipe.schedule.freeze_first_stage)
        self.centres = nn.ParameterList(
            0.05 * torch.randn(len(self.corpus.people), width) for width in self.model.branch_widths
        )
        self._learnt = nn.ModuleList([self.model, self.centres])
        self._learnt.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for module in self.model.modules():
            if isinstance(module, nn.BatchNorm2d | Attention):
                module.register_forward_hook(_keep_gradient_channels_last)
        free = [parameter for parameter in self._learnt.parameters() if parameter.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in free if parameter.ndim > 1]},
            {"params": [parameter for parameter in free if parameter.ndim <= 1], "weight_decay": 0},
        ]
        self.optimiser = torch.optim.AdamW(
            groups, weight_decay=recipe.schedule.weight_decay, fused=True
        )
        if checkpoint.exists():
            self._resume()

    def run(self) -> Iterator[float]:
        """Take the remaining steps, yielding each loss."""
        schedule = self.recipe.schedule
        self.model.train()
        self.model.stages[0].train(not schedule.freeze_first_stage)
        with self.model.stages[0].register_forward_hook(self._restyle):
            while self.step < schedule.steps:
                loss = self._take_step()
                self.step += 1
                if self.step % STEPS_PER_CHECKPOINT == 0 or self.step == schedule.steps:
                    self.save()
                yield loss

    def save(self) -> None:
        state = {
            "recipe": self._learning_settings(),
            "step": self.step,
            "learnt": self._learnt.state_dict(),
            "optimiser": self.optimiser.state_dict(),
        }
        unfinished = self.checkpoint.with_suffix(".partial")
        torch.save(state, unfinished)
        unfinished.replace(self.checkpoint)

    def _resume(self) -> None:
        state = torch.load(self.checkpoint, map_location="cpu")
        if state["recipe"] != self._learning_settings():
            raise ModelError(f"{self.checkpoint} belongs to another recipe. Move it, or delete it.")
        self._learnt.load_state_dict(state["learnt"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.step = state["step"]

    def _learning_settings(self) -> str:
        return self.recipe.model_dump_json(exclude={"held_out", "terms"})

    def _restyle(self, _stage: nn.Module, _inputs: object, maps: Tensor) -> Tensor:
        return mix_style(maps) if torch.rand(()) < self.recipe.augmentation.mix_style else maps

    def _take_step(self) -> float:
        schedule, losses = self.recipe.schedule, self.recipe.losses
        # Seeding each step makes a resumed run draw what an unbroken one would.
        torch.manual_seed(self.recipe.seed * schedule.steps + self.step)
        done = (self.step + 0.5) / schedule.steps
        rate = schedule.peak_rate * min(done / WARM_UP_SHARE, (1 - done) / (1 - WARM_UP_SHARE))
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        margin = losses.cosine_margin * min(1, done / MARGIN_RAMP_SHARE)

        images, people = self.corpus.draw(schedule.people_per_batch, schedule.crops_per_person)
        images = augment(images, self.recipe.augmentation)
        branches = self.model.branches(images.contiguous(memory_format=torch.channels_last))
        terms = [
            cosine_softmax(
                vectors, people, centres, losses.cosine_scale, margin, losses.label_smoothing
            )
            + batch_hard_triplet(vectors, people, losses.triplet_margin)
            for vectors, centres in zip(branches, self.centres, strict=True)
        ]
        loss = torch.stack(terms).sum()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.item()


def _keep_gradient_channels_last(_module: nn.Module, _inputs: object, maps: Tensor) -> None:
    """Pooling hands back channels-first gradients, which put the layers below on slow kernels."""
    if maps.requires_grad:
        maps.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
