"""`crosscam db`."""

from typing import Annotated

import typer

from app.cli.terminal import actor, open_site, progress_bar, results, say

db = typer.Typer(name="db", help="Manage the database.", no_args_is_help=True)


@db.command()
def copy(
    url: Annotated[str, typer.Argument(help="An empty database: postgresql://user@host/name.")],
) -> None:
    """Copy the whole site into another database. Stop Crosscam first."""
    from app.services.moving import copy_database
    from app.services.wording import count_of

    with progress_bar() as bar:
        task = bar.add_task("Copying", total=None)
        counts = copy_database(
            open_site(), url, actor(), lambda rows, all_: bar.update(task, advance=rows, total=all_)
        )
    rows, sightings = sum(counts.values()), counts["sightings"]
    results.print(f"Copied {count_of(rows, 'row')}, with {count_of(sightings, 'sighting')}.")
    say("To use the copy, set database_url to it, and keep data_dir as it is.")
