"""`crosscam backup`, `restore`, `erase` and `audit`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.terminal import actor, open_site, print_json, progress_bar, results, say

if TYPE_CHECKING:
    from app.services.media_copies import Copied


def backup(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Copy the store, even while it is in use."""
    from app.services import backups

    with progress_bar() as bar:
        progress = partial(bar.track, description="Copying")
        copied = backups.back_up(open_site(), folder, actor(), progress)
    _report(copied, f"Backed up to {folder}")


def restore(
    folder: Annotated[Path, typer.Argument(help="A folder that `backup` wrote.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Delete what the store holds now.")
    ] = False,
) -> None:
    """Put a backup into the store, even while it is in use."""
    from app.services import backups

    with progress_bar() as bar:
        progress = partial(bar.track, description="Copying")
        copied = backups.restore(open_site(), folder, actor(), replace=replace, progress=progress)
    _report(copied, f"Restored from {folder}")


def erase(
    person_id: Annotated[int, typer.Argument(help="The number of the person.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete a person's sightings, watches and searches, and say what still shows them."""
    from app.services import deleting, erasing

    site = open_site()
    planned = erasing.plan(site, person_id)
    if not yes:
        say("\n".join([f"This erases {planned.describe()}", *planned.kept]))
        typer.confirm("It cannot be undone. Go on?", abort=True, err=True)
    erasing.erase(site, planned, actor())
    lines = f"Erased {planned.describe()}", *deleting.waiting_files(site), *planned.kept
    results.print("\n".join(lines), soft_wrap=True)


def audit(
    top: Annotated[int, typer.Option(min=1, max=10**9, help="How many of the latest.")] = 100,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per event.")] = False,
) -> None:
    """List who did what, the oldest first."""
    from app.services.audit import describe, events
    from app.services.wording import full_time

    site = open_site()
    for event in reversed(events(site, limit=top)):
        moment = event.created_at.astimezone(site.settings.time_zone)
        if as_json:
            print_json(
                {
                    "at": moment,
                    "actor": event.actor,
                    "action": event.action,
                    "details": event.details,
                }
            )
        else:
            line = f"{full_time(moment)} {event.actor} {event.action} {describe(event)}"
            results.print(line.strip(), soft_wrap=True)


def _report(copied: "Copied", done: str) -> None:
    from app.services.wording import count_of

    results.print(f"{done}: the database and {count_of(copied.files, 'file')}.", soft_wrap=True)
    if copied.in_place:
        say(f"Left where they were imported from: {count_of(copied.in_place, 'video')}.")
    if copied.erased_since:
        say(f"This may undo {count_of(copied.erased_since, 'erasure')}: see `crosscam audit`.")
    if copied.missing:
        say(f"Missing: {count_of(len(copied.missing), 'file')}, such as {copied.missing[0]}.")
    raise typer.Exit(bool(copied.missing))
