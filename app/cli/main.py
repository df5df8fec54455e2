"""The list of commands, and how their errors end."""

import sys

import typer

from app.cli import cameras, cases, footage, models, search, system, watches
from app.cli.terminal import say
from app.errors import EXPECTED

cli = typer.Typer(
    help="Find a person across cameras, from a photo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    system.serve,
    system.worker,
    footage.index,
    search.search,
    watches.alerts,
    cases.export_case,
    cases.verify,
    footage.export_mot,
    models.embed,
    models.evaluate,
    models.train,
    system.doctor,
):
    cli.command()(command)
cli.add_typer(cameras.camera)
cli.add_typer(watches.watch)


def main() -> None:
    try:
        cli()
    except EXPECTED as error:
        say(str(error))
        sys.exit(1)
    except OSError as error:
        say(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        sys.exit(1)
