"""`crosscam camera`."""

from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

import typer

from app.cli.terminal import actor, open_site, print_json, results
from app.errors import UserError

camera = typer.Typer(
    name="camera", help="Set up live cameras, and correct clocks.", no_args_is_help=True
)


Name = Annotated[str, typer.Argument(help="The camera.")]
User = Annotated[str, typer.Option(help="A user name, if the address has none.")]
AskPassword = Annotated[
    bool,
    typer.Option("--ask-password", help="Ask for one, which keeps it out of the shell's history."),
]


@camera.command()
def add(
    name: Name,
    url: Annotated[str, typer.Argument(help="An rtsp:// or http:// address, or a file to replay.")],
    user: User = "",
    ask_password: AskPassword = False,
) -> None:
    """Add a live camera, or change one's address. A running app starts it at once."""
    from app.services import feeds

    address = feeds.read_address(url, user, _password(ask_password))
    had_one = feeds.add(open_site(), name, address, actor())
    results.print(f"{'Changed' if had_one else 'Added'} {name}: {address}", soft_wrap=True)


@camera.command("test")
def try_out(
    name_or_url: Annotated[str, typer.Argument(help="A live camera, or an address.")],
    user: User = "",
    ask_password: AskPassword = False,
) -> None:
    """Connect, and decode one picture."""
    from app.services import feed_states, feeds

    site = open_site()
    if name_or_url in (feed.name for feed in feed_states.states(site)):
        address = feeds.address_of(site, name_or_url)
    else:
        address = feeds.read_address(name_or_url, user, _password(ask_password))
    results.print(f"{address} works: {feeds.try_out(address)[1]}.", soft_wrap=True)


@camera.command()
def pause(name: Name) -> None:
    """Stop analysing and recording a live camera."""
    from app.services import feeds

    feeds.pause(open_site(), name, True, actor())


@camera.command()
def resume(name: Name) -> None:
    """Start a paused camera again."""
    from app.services import feeds

    feeds.pause(open_site(), name, False, actor())


@camera.command()
def remove(name: Name) -> None:
    """Remove a camera's stream. What it has recorded stays."""
    from app.services import feeds

    feeds.remove(open_site(), name, actor())


@camera.command()
def mask(
    name: Name,
    areas: Annotated[
        list[str] | None, typer.Argument(help="Each is LEFT,TOP,RIGHT,BOTTOM, from 0 to 1.")
    ] = None,
) -> None:
    """Set the areas in which a live camera ignores people. Give none to clear them."""
    from app.services import feeds

    try:
        masks = [[float(side) for side in area.split(",")] for area in areas or ()]
    except ValueError as error:
        raise UserError("Write each area like 0,0,0.5,0.25.") from error
    feeds.set_masks(open_site(), name, masks, actor())


@camera.command("list")
def list_cameras(
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per camera.")] = False,
) -> None:
    """Show each camera's zone and clock offset, and how its stream is doing."""
    from app.services import feed_states
    from app.services.cameras import all_cameras

    site = open_site()
    feeds = {feed.camera_id: feed for feed in feed_states.states(site)}
    for each in all_cameras(site):
        feed, offset = feeds.get(each.id), each.clock_offset_seconds
        if as_json:
            clock = {"name": each.name, "time_zone": each.time_zone, "clock_offset_seconds": offset}
            print_json(clock | (vars(feed) if feed else {"state": None}))
            continue
        results.print(
            f"{each.name}: {each.time_zone}, clock offset {offset:+.12g} s", soft_wrap=True
        )
        if feed:
            state = feed.describe(site.settings.time_zone)
            results.print(f"  {feed.address}\n  {state}", soft_wrap=True)


@camera.command("set")
def set_clock(
    name: Name,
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


def _password(is_asked_for: bool) -> str:
    return str(typer.prompt("Password", hide_input=True, err=True)) if is_asked_for else ""
