"""`crosscam camera`."""

from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

import typer

from app.cli.terminal import actor, open_site, results
from app.errors import UserError

camera = typer.Typer(
    name="camera", help="List cameras, and correct their clocks.", no_args_is_help=True
)


@camera.command("list")
def list_cameras() -> None:
    """Show each camera's zone and clock offset."""
    from app.services.cameras import all_cameras

    for each in all_cameras(open_site()):
        clock = f"{each.time_zone}, clock offset {each.clock_offset_seconds:+.12g} s"
        results.print(f"{each.name}: {clock}", soft_wrap=True)


@camera.command("set")
def set_clock(
    name: Annotated[str, typer.Argument(help="The camera.")],
    time_zone: Annotated[str | None, typer.Option(help="Such as Europe/Lisbon.")] = None,
    offset: Annotated[
        float | None, typer.Option(help="Seconds to add to its clock to give the true time.")
    ] = None,
) -> None:
    """Correct a camera's times, and link its people again."""
    from app.services import clocks
    from app.services.linking import link_pending

    if time_zone is None and offset is None:
        raise UserError("Give --time-zone, --offset or both.")
    if time_zone is not None and time_zone not in available_timezones():
        raise UserError(f"There is no time zone named {time_zone}.")
    site = open_site()
    if offset is not None:
        clocks.set_offset(site, name, offset, actor())
    if time_zone is not None:
        clocks.set_time_zone(site, name, ZoneInfo(time_zone), actor())
    link_pending(site)
