"""`crosscam embed`, `evaluate`, `train` and `fit-parts`."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.terminal import print_json, progress_bar, results, say
from app.errors import UserError
from reid.datasets import Layout

if TYPE_CHECKING:
    from reid.encoder import Encoder

LOG_LINES = 50
"""How often training reports, where there is no terminal to draw a bar on."""

Model = Annotated[str | None, typer.Option(help="An encoder's name or path.")]


def embed(
    folder: Annotated[Path, typer.Argument(help="A folder of person crops.")],
    file: Annotated[Path, typer.Argument(help="The .npz file to write.")],
    model: Model = None,
) -> None:
    """Save the `names` and `vectors` of a folder of crops."""
    import numpy as np

    from app.services.embedding import embed_files, list_files

    files = list_files(folder)
    _require_folder_of(file)
    encoder = _load_encoder(model)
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


def evaluate(
    folder: Annotated[Path, typer.Argument(help="A labelled set of crops.")],
    layout: Annotated[Layout, typer.Option(help="How its files are named.")] = "market",
    model: Model = None,
    sheet: Annotated[
        Path | None, typer.Option(help="A PNG of heat maps and results to write.")
    ] = None,
    vectors: Annotated[
        Path | None, typer.Option(help="An .npz of the folder, as `embed` writes, to use instead.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure an encoder's rank-1, 3, 5 and 10, and its mAP."""
    from app.services import evaluating
    from reid.evaluation import queries_and_gallery

    if sheet:
        _require_folder_of(sheet)
    if vectors and (model or sheet):
        raise UserError("--vectors replaces the model, so --model and --sheet cannot apply.")
    queries, gallery = queries_and_gallery(folder, layout)
    if vectors:
        figures = evaluating.evaluate_saved(vectors, folder, queries, gallery)
    else:
        encoder = _load_encoder(model)
        with progress_bar() as bar:
            task = bar.add_task("Embedding", total=len(queries) + len(gallery))
            figures = evaluating.evaluate(
                encoder, queries, gallery, sheet, lambda n: bar.update(task, completed=n)
            )
    if as_json:
        print_json(figures)
    else:
        results.print("  ".join(f"{name} {value}" for name, value in figures.items()))


def train(
    recipe: Annotated[
        Path, typer.Argument(help="A recipe's file, or part-fusion to build that model.")
    ],
    data: Annotated[Path, typer.Option(help="The folder that the recipe's sets lie in.")],
    output: Annotated[
        Path | None, typer.Option(help="The .safetensors file to write. A name needs none.")
    ] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", help="A change, such as losses.triplet=false.")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(min=0, help="Save and stop after this long.")
    ] = None,
) -> None:
    """Train an encoder. Run it again to resume from the checkpoint beside the output."""
    deadline = time.monotonic() + 60 * (math.inf if minutes is None else minutes)
    from app.settings import load_settings
    from reid.model_file import BUILT_BY_USER, RECIPES, built_path
    from reid.runtime import choose_device
    from reid.training import run
    from reid.training.sitting import Sitting

    settings = load_settings()
    if (name := str(recipe)) in BUILT_BY_USER:
        recipe = RECIPES / f"{name}.toml"
        if output is None:
            output = built_path(name, settings.cache_dir)
            output.parent.mkdir(parents=True, exist_ok=True)
    if output is None:
        raise UserError(f"Give --output, or one of the names {' and '.join(BUILT_BY_USER)}.")
    _require_folder_of(output)
    if output.suffix != ".safetensors":  # Else it could be its own checkpoint.
        raise UserError("The name of the output must end in .safetensors.")
    with progress_bar() as bar:
        task, logged = bar.add_task("Training", total=None), -1

        def show(step: int, total: int, loss: float | None) -> None:
            nonlocal logged
            remark = "" if loss is None else f", loss {loss:.2f}"
            bar.update(task, completed=step, total=total, description=f"Training{remark}")
            if bar.disable and logged != (logged := LOG_LINES * step // total):
                say(f"Step {step} of {total}{remark}.")

        device = choose_device(settings.device)
        run.train(recipe, changes or (), output, Sitting(data, say, show, deadline, device))


def fit_parts(
    recipe: Annotated[Path, typer.Argument(help="The recipe whose sets to use.")],
    data: Annotated[Path, typer.Option(help="The folder that the recipe's sets lie in.")],
    model: Model = None,
) -> None:
    """Fit what an encoder needs to search from part of a body, and save it beside the encoder."""
    from reid.partial_fitting import fit
    from reid.training.recipe import read_recipe

    say(f"Wrote {fit(_load_encoder(model), read_recipe(recipe), data, say)}.")


def _load_encoder(model: str | None) -> "Encoder":
    """These commands compare nothing with a store, so any model will do."""
    from app.services.site import runtime_options
    from app.settings import load_settings
    from reid.encoder import Encoder
    from reid.model_file import ModelFile

    settings = load_settings()
    file = ModelFile.find(model or settings.encoder.model, settings.cache_dir)
    return Encoder(file, runtime_options(settings, say))


def _require_folder_of(output: Path) -> None:
    """Fail before the long work, rather than after it."""
    if not output.parent.is_dir():
        raise UserError(f"The folder {output.parent} does not exist.")
