"""`crosscam search`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from app.cli.terminal import (
    actor,
    catch_up_with_encoder,
    open_site,
    print_json,
    progress_bar,
    results,
    say,
)
from reid.errors import UnreadablePhoto

if TYPE_CHECKING:
    from app.services.search import Match
    from app.services.site import Site
    from reid.crops import Pixels


def search(
    photos: Annotated[list[Path], typer.Argument(help="Scenes or tight crops.", readable=False)],
    each: Annotated[bool, typer.Option("--each", help="Search for each photo separately.")] = False,
    camera: Annotated[
        list[str] | None, typer.Option(help="Search only this camera. May be repeated.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="The most matches to list.")] = 20,
    include_weak: Annotated[bool, typer.Option("--all", help="List weak matches too.")] = False,
    as_whole: Annotated[
        bool, typer.Option("--whole", help="Take each photo to show a whole body.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per query.")] = False,
) -> None:
    """Find where and when the person in the photos was seen."""
    from app.services import search as searching
    from app.services.footage import coverage
    from app.services.watching import watched
    from storage.scope import Scope

    site, scope, any_unreadable = open_site(), Scope(camera or ()), False
    catch_up_with_encoder(site)
    held = coverage(site)
    if waiting := held.describe_waiting():
        say(f"These results may be incomplete. {waiting}")
    elif not held.cameras:
        say("There is no footage to search yet. Add some with `crosscam index`.")
    zone, covered = site.settings.time_zone, watched(site, scope)
    lanes = {lane.camera: lane.describe(zone) for lane in covered.lanes}
    with progress_bar() as bar:
        for query in bar.track(
            [[p] for p in photos] if each else [photos], description="Searching"
        ):
            name = ", ".join(map(str, query))
            try:
                crops = [person_in(site, photo) for photo in query]
            except UnreadablePhoto as error:
                say(str(error))
                any_unreadable = True
                if as_json:
                    print_json({"query": name, "matches": [], "error": str(error)})
                continue
            sought = searching.Query.of_photos(site, crops, as_whole=as_whole)
            matches = searching.search(
                site, sought, scope, top=top, include_weak=include_weak, actor=actor()
            )
            doubts = searching.cautions(sought, matches)
            last = searching.last_seen(site, sought)
            if as_json:
                found = {"query": name, "matches": [asdict(match) for match in matches]}
                print_json(
                    found
                    | {
                        "part": sought.matched_part,
                        "cautions": doubts,
                        "coverage": lanes,
                        "last_seen": last and asdict(last.seen),
                    }
                )
            else:
                _print_table(name, matches)
                part = sought.describe_part() if matches else None
                for line in filter(None, [part, last and last.describe(), *doubts]):
                    results.print(line, soft_wrap=True)
    if lanes and not as_json:
        results.print(covered.summary(zone), soft_wrap=True)
        for name, text in lanes.items():
            results.print(f"  {name}: {text}", soft_wrap=True)
    raise typer.Exit(any_unreadable)


def person_in(site: "Site", path: Path) -> "Pixels":
    from app.services import intake

    return intake.person_in(site, path, str(path), say)


def _print_table(name: str, matches: list["Match"]) -> None:
    results.print(f"{name}:" if matches else f"{name}: no match.", soft_wrap=True)
    if matches:
        table = Table("Match", "Camera", "When", "Sighting", "Person", box=None)
        for match in matches:
            strength, when = f"{match.score:.2f} {match.strength}", ", ".join(match.describe_time())
            strength += ", monochrome" * match.is_monochrome
            table.add_row(
                strength, match.camera, when, str(match.sighting_id), str(match.person_id)
            )
        results.print(table)
