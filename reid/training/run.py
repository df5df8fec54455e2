"""From a recipe to a model file, in as many sittings as it takes."""

from collections.abc import Sequence
from pathlib import Path

from reid.errors import ModelError
from reid.training.finishing import finish
from reid.training.fusion import FusionTrainer
from reid.training.recipe import FusionRecipe, Recipe, read_recipe
from reid.training.sitting import OutOfTime, Sitting
from reid.training.trainer import Trainer


def train(recipe_file: Path, changes: Sequence[str], output: Path, sitting: Sitting) -> bool:
    """Say whether the model is written. Missing teachers are trained first, from their recipes."""
    try:
        for recipe, model in _plan(recipe_file, changes, output, ()):
            if model == output or not model.exists():
                _train_one(recipe, model, sitting)
    except OutOfTime as where:
        sitting.say(f"Stopped at {where}. Run this again to go on.")
        return False
    return True


def _plan(
    recipe_file: Path, changes: Sequence[str], output: Path, needed_by: tuple[Path, ...]
) -> list[tuple[Recipe | FusionRecipe, Path]]:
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


def _train_one(recipe: Recipe | FusionRecipe, output: Path, sitting: Sitting) -> None:
    is_taught = isinstance(recipe, Recipe) and recipe.teachers
    teaching = ", and what its teachers make of them" if is_taught else ""
    sitting.say(f"{output.stem}: reading the training sets{teaching}.")
    if isinstance(recipe, FusionRecipe):
        FusionTrainer(recipe, output.parent, sitting).build(output)
    else:
        trainer = Trainer(recipe, sitting.data_folder, output.with_suffix(".pt"), sitting.device)
        sitting.take_steps(trainer, recipe.schedule.steps)
        sitting.say("Measuring the projection, int8 ranges and match thresholds.")
        finish(trainer, output)
    sitting.say(f"Wrote {output}.")
