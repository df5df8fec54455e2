"""The list of commands, and how their errors end."""

import sys

import typer

from app.cli import (
    accounts,
    cameras,
    cases,
    database,
    footage,
    media,
    models,
    search,
    store,
    system,
    watches,
)
from app.cli.setting_up import init, missing_package
from app.cli.terminal import say
from app.errors import EXPECTED
from storage.errors import is_disk_full

cli = typer.Typer(
    help="Find a person across cameras, from a photo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    init,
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
    models.fit_parts,
    store.backup,
    store.restore,
    store.erase,
    store.audit,
    system.doctor,
):
    cli.command()(command)
for group in (
    cameras.camera,
    watches.watch,
    accounts.user,
    accounts.token,
    database.db,
    media.media,
):
    cli.add_typer(group)


def main() -> None:
    try:
        cli()
    except EXPECTED as error:
        say(str(error))
        sys.exit(1)
    except Exception as error:
        if advice := missing_package(error):
            sys.exit(advice)
        if is_disk_full(error):
            say("The disk is full. Make room, and run this again.")
        elif isinstance(error, OSError):
            say(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        else:
            raise
        sys.exit(1)
