"""`crosscam media`."""

from functools import partial
from typing import Annotated

import typer

from app.cli.terminal import actor, open_site, progress_bar, results, say

media = typer.Typer(name="media", help="Manage the videos and crops.", no_args_is_help=True)


@media.command()
def move(
    place: Annotated[str, typer.Argument(help="A folder that exists, or s3://bucket/prefix.")],
) -> None:
    """Copy the site's media elsewhere, and use it there from now on. Stop Crosscam first."""
    from app.services.moving import move_media
    from app.services.wording import count_of

    site = open_site()
    old = site.store.media.place
    with progress_bar() as bar:
        copied = move_media(site, place, actor(), partial(bar.track, description="Copying"))
    results.print(f"Copied {count_of(copied.files, 'file')}.")
    if copied.missing:
        say(f"Missing: {count_of(len(copied.missing), 'file')}, such as {copied.missing[0]}.")
    say(f"Change media_url to match, on every machine. Once all is well, delete {old}.")


@media.command()
def send() -> None:
    """Send what this machine's cameras left in its spool, and fail if any stays."""
    from app.services import shipping
    from app.services.live_recordings import finish_abandoned
    from app.services.wording import count_of

    site = open_site()
    finish_abandoned(site, ())
    shipping.send_leftovers(site)
    left = len(shipping.spooled_files(site))
    results.print(f"{count_of(left, 'file')} left to send.")
    if left and not site.store.media.shared:
        say("Give this machine the site's database_url and media_url, and run this again.")
    raise typer.Exit(bool(left))
