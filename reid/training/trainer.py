"""The training loop: seeded, and resumable from a checkpoint."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from reid.errors import ModelError
from reid.models.cclm import CCLM, Attention
from reid.training.augment import augment, mix_style
from reid.training.consistency import CrossConsistency
from reid.training.corpus import Corpus
from reid.training.losses import batch_hard_triplet, cluster_centre, cosine_softmax
from reid.training.recipe import Recipe, Schedule

STEPS_PER_CHECKPOINT = 200
WARM_UP_SHARE = 0.05


class Trainer:
    def __init__(self, recipe: Recipe, data_folder: Path, checkpoint: Path) -> None:
        self.recipe, self.checkpoint, self.step = recipe, checkpoint, 0
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(recipe.seed)
        self.corpus = Corpus(recipe, data_folder, self._device)
        self.model = CCLM(recipe.architecture, pretrained=not checkpoint.exists())
        self.model.stages[0].requires_grad_(not recipe.schedule.freeze_first_stage)
        for module in self.model.modules():
            if isinstance(module, nn.BatchNorm2d | Attention):
                module.register_forward_hook(_keep_gradient_channels_last)

        people, widths = len(self.corpus.people), self.model.branch_widths
        self._centres = nn.ParameterList(0.05 * torch.randn(people, width) for width in widths)
        self._learnt = nn.ModuleList([self.model, self._centres])
        if recipe.schedule.consistency_steps:
            self._consistency = CrossConsistency(widths[0], people, recipe.losses.label_smoothing)
            self._learnt.append(self._consistency)
        self._learnt.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = _optimiser(self._learnt, recipe.schedule)
        if checkpoint.exists():
            self._resume()

    def run(self) -> Iterator[float]:
        """Take the remaining steps, yielding each loss."""
        schedule = self.recipe.schedule
        self.model.train()
        self.model.stages[0].train(not schedule.freeze_first_stage)
        with self.model.stages[0].register_forward_hook(self._restyle):
            while self.step < schedule.total_steps:
                loss = self._take_step()
                self.step += 1
                if self.step % STEPS_PER_CHECKPOINT == 0 or self.step == schedule.total_steps:
                    self.save()
                yield loss

    def save(self) -> None:
        state = {
            "recipe": self._learning_settings(),
            "step": self.step,
            "learnt": self._learnt.state_dict(),
            "optimiser": self._optimiser.state_dict(),
        }
        unfinished = self.checkpoint.with_suffix(".partial")
        torch.save(state, unfinished)
        unfinished.replace(self.checkpoint)

    def _resume(self) -> None:
        state = torch.load(self.checkpoint, map_location="cpu")
        if state["recipe"] != self._learning_settings():
            raise ModelError(f"{self.checkpoint} belongs to another recipe. Move it, or delete it.")
        self._learnt.load_state_dict(state["learnt"])
        self._optimiser.load_state_dict(state["optimiser"])
        self.step = state["step"]

    def _learning_settings(self) -> str:
        return self.recipe.model_dump_json(exclude={"held_out", "terms"})

    def _restyle(self, _stage: nn.Module, _inputs: object, maps: Tensor) -> Tensor:
        return mix_style(maps) if torch.rand(()) < self.recipe.augmentation.mix_style else maps

    def _take_step(self) -> float:
        schedule = self.recipe.schedule
        # Seeding each step makes a resumed run draw what an unbroken one would.
        torch.manual_seed(self.recipe.seed * schedule.total_steps + self.step)
        in_phase_one = self.step < schedule.consistency_steps
        if in_phase_one:
            done = (self.step + 0.5) / schedule.consistency_steps
        else:
            done = (self.step - schedule.consistency_steps + 0.5) / schedule.steps
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate(schedule, done)

        images, people, groups = self.corpus.draw(
            schedule.people_per_batch, schedule.crops_per_person
        )
        images = augment(images, self.recipe.augmentation)
        with torch.autocast("cuda", torch.bfloat16, enabled=self._device.type == "cuda"):
            features = self.model.features(images.contiguous(memory_format=torch.channels_last))
        features = [branch.float() for branch in features]
        if in_phase_one:
            loss = self._consistency(features[0], people, groups)
        else:
            loss = self._fusion_loss(features, people, done)
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        if in_phase_one:
            self._consistency.update_averages()
        return float(loss.detach())

    def _fusion_loss(self, features: list[Tensor], people: Tensor, done: float) -> Tensor:
        losses, crops_each = self.recipe.losses, self.recipe.schedule.crops_per_person
        margin = losses.cosine_margin * (
            1 if done >= losses.margin_ramp else done / losses.margin_ramp
        )
        terms = []
        for branch, centres in zip(features, self._centres, strict=True):
            vectors = nn.functional.normalize(branch)
            terms.append(
                cosine_softmax(
                    vectors, people, centres, losses.cosine_scale, margin, losses.label_smoothing
                )
            )
            if losses.triplet:
                terms.append(batch_hard_triplet(vectors, people, losses.triplet_margin))
            if losses.centre:
                terms.append(cluster_centre(vectors, crops_each, losses.centre_margin))
        return torch.stack(terms).sum()


def learning_rate(schedule: Schedule, done: float) -> float:
    """Return the rate when a share of a phase is done."""
    if done < WARM_UP_SHARE:
        return schedule.peak_rate * done / WARM_UP_SHARE
    left = (1 - done) / (1 - WARM_UP_SHARE)
    return schedule.peak_rate * (
        left if schedule.decay == "linear" else math.sin(left * math.pi / 2) ** 2
    )


def _optimiser(learnt: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    free = [parameter for parameter in learnt.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in free if parameter.ndim > 1]},
        {"params": [parameter for parameter in free if parameter.ndim <= 1], "weight_decay": 0},
    ]
    kind = torch.optim.AdamW if schedule.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, weight_decay=schedule.weight_decay, fused=True)


def _keep_gradient_channels_last(_module: nn.Module, _inputs: object, maps: Tensor) -> None:
    """Pooling hands back channels-first gradients, which put the layers below on slow kernels."""
    if maps.requires_grad:
        maps.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
