"""From a recipe to a model file, in as many sittings as it takes."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from reid.errors import ModelError
from reid.training.finishing import finish
from reid.training.recipe import Recipe, read_recipe
from reid.training.trainer import Trainer

SECONDS_PER_CHECKPOINT = 120
SECONDS_PER_REPORT = 1


@dataclass(frozen=True)
class Sitting:
    data_folder: Path
    say: Callable[[str], None]
    on_progress: Callable[[int, int, float], None] = lambda _step, _total, _loss: None
    deadline: float = math.inf
    """By `time.monotonic`."""
    device: str = "cpu"


def train(recipe_file: Path, changes: Sequence[str], output: Path, sitting: Sitting) -> bool:
    """Say whether the model is written. Missing teachers are trained first, from their recipes."""
    for recipe, model in _plan(recipe_file, changes, output, ()):
        if (model == output or not model.exists()) and not _train_one(recipe, model, sitting):
            return False
    return True


def _plan(
    recipe_file: Path, changes: Sequence[str], output: Path, needed_by: tuple[Path, ...]
) -> list[tuple[Recipe, Path]]:
    """Read every recipe up front, so that a mistake in the last one wastes no training."""
    recipe, plan = read_recipe(recipe_file, changes), []
    for name in recipe.models_needed:
        model, its_recipe = output.parent / name, recipe_file.with_name(f"{name.stem}.toml")
        if model in (output, *needed_by):
            raise ModelError(f"{model} cannot be trained from itself.")
        if not model.exists():
            if not its_recipe.exists():
                raise ModelError(f"{recipe_file} needs {model}, or {its_recipe} to train it from.")
            plan += _plan(its_recipe, (), model, (output, *needed_by))
    return [*plan, (recipe, output)]


def _train_one(recipe: Recipe, output: Path, sitting: Sitting) -> bool:
    teaching = ", and what its teachers make of them" if recipe.teachers else ""
    sitting.say(f"{output.stem}: reading the training sets{teaching}.")
    trainer = Trainer(recipe, sitting.data_folder, output.with_suffix(".pt"), sitting.device)
    total, saved_at, reported_at = recipe.schedule.steps, time.monotonic(), -math.inf
    for loss in trainer.run():
        now, is_last = time.monotonic(), trainer.step == total
        is_late = now > sitting.deadline
        is_saving = is_last or is_late or now - saved_at > SECONDS_PER_CHECKPOINT
        if is_saving or now - reported_at > SECONDS_PER_REPORT:
            if not loss.isfinite():
                raise ModelError(f"Training diverged by step {trainer.step}. Lower its peak_rate.")
            sitting.on_progress(trainer.step, total, float(loss))
            reported_at = now
        if is_saving:
            trainer.save()
            saved_at = now
        if is_late and not is_last:
            sitting.say(f"Stopped at step {trainer.step} of {total}. Run this again to go on.")
            return False
    sitting.say("Measuring the projection, int8 ranges and match thresholds.")
    finish(trainer, output)
    sitting.say(f"Wrote {output}.")
    return True
