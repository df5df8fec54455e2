"""The training loop: seeded, and resumable from a checkpoint."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from reid.errors import ModelError
from reid.models.build import build_network
from reid.models.cclm import Attention
from reid.training.augment import MixStyle, augment
from reid.training.corpus import Corpus
from reid.training.inventions import Inventions
from reid.training.objective import Objective
from reid.training.optimiser import make_optimiser, set_rate
from reid.training.recipe import Recipe, find_model
from reid.training.sitting import save_whole
from reid.training.stages import has_bfloat16
from reid.training.teachers import teacher_targets
from reid.training.warm_start import fit_heads, inherit


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        data_folder: Path,
        checkpoint: Path,
        device: str = "cpu",
        compiler: str | None = None,
    ) -> None:
        """The recipe's teachers and starting model lie beside the checkpoint.

        A recent GPU's steps are compiled. A CPU gains nothing by it, but can rehearse it with
        the name of a `torch.compile` backend.
        """
        self.recipe, self.checkpoint, self.step = recipe, checkpoint, 0
        self._device = torch.device(device)
        self.corpus = Corpus(recipe, data_folder, self._device)
        if len(self.corpus.people) < recipe.schedule.people_per_batch:
            raise ModelError("The training sets hold fewer people than one batch needs.")
        teachers = [find_model(t.model, checkpoint.parent).sha256 for t in recipe.teachers]
        self._identity = {
            "recipe": recipe.model_dump_json(exclude={"held_out", "terms"}, exclude_defaults=True),
            "set of crops": self.corpus.fingerprint,
            "teacher": " ".join(teachers),
        }
        saved = self._saved_state()
        self._targets = teacher_targets(recipe, self.corpus, checkpoint.parent)
        self._inventions = Inventions(recipe.inventions, len(self.corpus.crops), self._device)

        torch.manual_seed(recipe.seed)
        self.model = build_network(recipe.architecture, pretrained=not (saved or recipe.start_from))
        self.model.stages[0].requires_grad_(not recipe.schedule.freeze_first_stage)
        is_recent_gpu = device == "cuda" and has_bfloat16(device)
        # On a CPU, only a transformer's large products gain by it.
        in_bfloat16 = is_recent_gpu or (recipe.architecture.is_transformer and has_bfloat16(device))
        self._objective = Objective(self.model, recipe, len(self.corpus.people), in_bfloat16)
        self._objective.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = make_optimiser(self._objective, self.model.stages, recipe.schedule)
        if saved:
            self._objective.load_state_dict(saved["learnt"])
            self._optimiser.load_state_dict(saved["optimiser"])
            self.step = saved["step"]
        elif recipe.start_from:
            inherit(self.model, find_model(recipe.start_from, checkpoint.parent))
            fit_heads(self._objective, self.corpus, self._targets)

        self._mix_style = MixStyle(recipe.augmentation.mix_style)
        self._phase_one, self._phase_two = self._objective.phase_one, self._objective.phase_two
        if compiler := compiler or ("inductor" if is_recent_gpu and find_spec("triton") else None):
            torch.compiler.reset()  # Earlier models' graphs would count against this one's limit.
            # A batch of 64 is too small to keep a GPU busy when kernels are launched one by one.
            mode = "reduce-overhead" if compiler == "inductor" else None
            whole = torch.compile(fullgraph=True, dynamic=False, backend=compiler, mode=mode)
            self._phase_one, self._phase_two = whole(self._phase_one), whole(self._phase_two)
        else:
            for module in self.model.modules():
                if isinstance(module, nn.BatchNorm2d | Attention):
                    module.register_forward_hook(_keep_gradient_channels_last)

    def run(self) -> Iterator[Tensor]:
        """Take the remaining steps, yielding each loss. Reading one makes a GPU wait."""
        schedule = self.recipe.schedule
        self.model.train()
        self.model.stages[0].train(not schedule.freeze_first_stage)
        with self.model.stages[0].register_forward_hook(self._mix_style.apply):
            while self.step < schedule.steps:
                loss = self._take_step()
                self.step += 1
                yield loss

    def save(self) -> None:
        state = {
            "identity": self._identity,
            "step": self.step,
            "learnt": self._objective.state_dict(),
            "optimiser": self._optimiser.state_dict(),
        }
        save_whole(state, self.checkpoint)

    def _saved_state(self) -> dict[str, Any] | None:
        if not self.checkpoint.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(self.checkpoint, map_location="cpu")
            changed = [key for key, own in self._identity.items() if state["identity"][key] != own]
        except Exception as error:  # Unpickling can raise nearly anything.
            raise ModelError(f"{self.checkpoint} is no checkpoint. Move or delete it.") from error
        if changed:
            raise ModelError(
                f"{self.checkpoint} belongs to another {changed[0]}. Move or delete it."
            )
        return state

    def _take_step(self) -> Tensor:
        schedule, corpus = self.recipe.schedule, self.corpus
        # Seeding each step makes a resumed run draw what an unbroken one would.
        torch.manual_seed(self.recipe.seed * schedule.steps + self.step)
        torch.compiler.cudagraph_mark_step_begin()
        self._optimiser.zero_grad()
        crops = corpus.draw(schedule.people_per_batch, schedule.crops_per_person)
        people = corpus.person_of_crop[crops]
        first = schedule.phase_one_steps
        in_phase_one, images = self.step < first, corpus.images[crops].float()
        if schedule.inventions_per_batch and not in_phase_one:
            count = (schedule.inventions_per_batch,)
            numbers = torch.randint(self.recipe.inventions, count, device=self._device)
            images = torch.cat([images, self._inventions.draw(numbers, corpus.images)])
            crops = torch.cat([crops, len(corpus.crops) + numbers])
        images = augment(images, self.recipe.augmentation)
        images = images.contiguous(memory_format=torch.channels_last)
        self._mix_style.draw(images)

        if in_phase_one:
            done = (self.step + 0.5) / first
            loss = self._phase_one(images, people, corpus.camera_groups[crops])
        else:
            done = (self.step - first + 0.5) / (schedule.steps - first)
            margin = images.new_full((), self.recipe.losses.margin_at(done))
            targets = None if self._targets is None else self._targets[crops]
            loss = self._phase_two(images, people, margin, targets)
        loss.backward()
        set_rate(self._optimiser, schedule, done)
        self._optimiser.step()
        if in_phase_one:
            self._objective.consistency.update_averages()
        return loss.detach().clone()  # The next replay of a graph overwrites its outputs.


def _keep_gradient_channels_last(_module: nn.Module, _inputs: object, maps: Tensor) -> None:
    """Pooling hands back channels-first gradients, which put the layers below on slow kernels."""
    if maps.requires_grad:
        maps.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
