"""Results go to standard output, and everything else to standard error."""

import getpass
import json
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

if TYPE_CHECKING:
    from app.services.site import Site

# Names are users' text, so brackets and colons in them must not be read as markup.
results = Console(markup=False, emoji=False, highlight=False)
messages = Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(message: str) -> None:
    messages.print(message, soft_wrap=True)


def print_json(record: Mapping[str, object]) -> None:
    print(json.dumps(dict(record), default=_iso), flush=True)


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=messages,
        transient=True,
        redirect_stdout=results.is_terminal,
        refresh_per_second=4,
        disable=not messages.is_terminal,
    )


def open_site() -> "Site":
    from app.services.site import Site
    from app.settings import load_settings

    return Site(load_settings(), say)


def catch_up_with_encoder(site: "Site") -> None:
    """Finish a change of encoder, since there may be no worker to do it."""
    from app.services.reembedding import reembed
    from app.services.wording import count_of
    from storage.encoders import backlog

    name = site.claim_encoder().name
    with site.store.database.read() as session:
        waiting = backlog(session).waiting
    if waiting:
        say(
            f"The encoder has changed, so {name} is re-embedding {count_of(waiting, 'sighting')}. "
            "If this is stopped, it resumes the next time."
        )
        with progress_bar() as bar:
            task = bar.add_task("Re-embedding", total=waiting)
            for count in reembed(site):
                bar.advance(task, count)


def actor() -> str:
    return f"cli:{getpass.getuser()}"


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")
