"""`crosscam watch` and `crosscam alerts`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from app.cli.search import person_in
from app.cli.terminal import actor, catch_up_with_encoder, open_site, print_json, results, say

watch = typer.Typer(name="watch", help="Watch the live cameras for someone.", no_args_is_help=True)


class Level(StrEnum):
    """The store's own enum would cost `--help` the import of SQLAlchemy."""

    low = "low"
    normal = "normal"
    high = "high"


@watch.command()
def add(
    photos: Annotated[list[Path], typer.Argument(help="Of one person.", readable=False)],
    name: Annotated[str, typer.Option(help="What its alerts are called.")],
    reason: Annotated[str, typer.Option(help="Why the person is sought.")] = "",
    sensitivity: Annotated[Level, typer.Option(help="Higher alerts more.")] = Level.normal,
    hours: Annotated[float | None, typer.Option(help="Until it ends. [default: 12]")] = None,
) -> None:
    """Search the last hour for the person in the photos, and alert when they are seen again."""
    from app.services import feed_states, watches
    from app.services.wording import count_of
    from storage.schema import Sensitivity

    site = open_site()
    crops = [person_in(site, photo) for photo in photos]
    catch_up_with_encoder(site)
    hours = watches.DEFAULT_HOURS if hours is None else hours
    terms = watches.Terms(name, reason, Sensitivity(sensitivity), hours)
    watch_id, count = watches.from_photos(site, crops, terms, actor())
    results.print(f"Watch {watch_id} has begun. The last hour gave {count_of(count, 'alert')}.")
    if not any(feed.state == "live" for feed in feed_states.states(site)):
        say("No camera is live now, so it can raise no further alerts yet.")


@watch.command("list")
def list_watches() -> None:
    """Show the watches, the active first."""
    from app.services import watches
    from app.services.wording import full_time
    from storage.columns import now

    site = open_site()
    for each in watches.latest(site):
        until = full_time(each.ends_at.astimezone(site.settings.time_zone))
        state = f"{'until' if each.ends_at > now() else 'ended'} {until}"
        line = f"{each.id}: {each.name}, {each.sensitivity} sensitivity, {state}. {each.reason}"
        results.print(line.strip(), soft_wrap=True)


@watch.command()
def end(watch_id: Annotated[int, typer.Argument(help="As `watch list` shows it.")]) -> None:
    """End a watch. Its alerts stay."""
    from app.services import watches

    watches.end(open_site(), watch_id, actor())


def alerts(
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per alert.")] = False,
) -> None:
    """List the alerts, the oldest first."""
    from app.services.alerts import listed
    from app.services.wording import full_time

    raised = listed(open_site())[::-1]
    for alert in raised:
        seen = alert.seen
        if as_json:
            record = {name: value for name, value in vars(alert).items() if name != "seen"}
            place = {"camera": seen.camera, "sighting_id": seen.sighting_id}
            print_json(record | place | {"person_id": seen.person_id})
        else:
            results.print(
                f"{full_time(alert.seen_at)}: {alert.watch} on {seen.camera}, "
                f"sighting {seen.sighting_id}, score {alert.score:.2f}, {alert.state}",
                soft_wrap=True,
            )
    if not (raised or as_json):
        say("There are no alerts.")
