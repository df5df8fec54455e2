"""`crosscam embed` and `crosscam train`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.terminal import progress_bar, say
from app.errors import UserError


def embed(
    folder: Annotated[Path, typer.Argument(help="A folder of person crops.")],
    file: Annotated[Path, typer.Argument(help="The .npz file to write.")],
    model: Annotated[str | None, typer.Option(help="An encoder's name or path.")] = None,
) -> None:
    """Save the `names` and `vectors` of a folder of crops."""
    import numpy as np

    from app.services.embedding import embed_files, list_files
    from app.services.site import runtime_options
    from app.settings import load_settings
    from reid.encoder import Encoder
    from reid.model_file import ModelFile

    settings, files = load_settings(), list_files(folder)
    _require_folder_of(file)
    encoder = Encoder(
        ModelFile.find(model or settings.encoder.model), runtime_options(settings, say)
    )
    with progress_bar() as bar:
        task = bar.add_task("Embedding", total=len(files))
        paths, vectors, skipped = embed_files(
            encoder, files, lambda n: bar.update(task, completed=n)
        )
    for cause in skipped:
        say(f"Skipped: {cause}")
    if not paths:
        raise UserError(f"{folder} holds no images.")
    with file.open("wb") as output:
        np.savez(output, names=[p.relative_to(folder).as_posix() for p in paths], vectors=vectors)
    say(f"Wrote {len(paths):,} vectors to {file}.")


def train(
    recipe: Annotated[
        Path, typer.Argument(help="A recipe, such as reid/recipes/cclm-compact.toml.")
    ],
    data: Annotated[Path, typer.Option(help="The folder that the recipe's sets lie in.")],
    output: Annotated[Path, typer.Option(help="The .safetensors file to write.")],
) -> None:
    """Train an encoder. Run it again to resume from the checkpoint beside the output."""
    from reid.training.finishing import finish
    from reid.training.recipe import read_recipe
    from reid.training.trainer import Trainer

    _require_folder_of(output)
    say("Reading the training sets.")
    trainer = Trainer(read_recipe(recipe), data, output.with_suffix(".pt"))
    with progress_bar() as bar:
        task = bar.add_task("Training", total=trainer.recipe.schedule.steps, completed=trainer.step)
        for loss in trainer.run():
            bar.update(task, completed=trainer.step, description=f"Training, loss {loss:.2f}")
    say("Measuring the projection, int8 ranges and match thresholds.")
    finish(trainer, data, output)
    say(f"Wrote {output}.")


def _require_folder_of(output: Path) -> None:
    """Fail before the long work, rather than after it."""
    if not output.parent.is_dir():
        raise UserError(f"The folder {output.parent} does not exist.")
