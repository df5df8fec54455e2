"""`crosscam serve`, `crosscam worker` and `crosscam doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from app.addresses import is_loopback
from app.cli.terminal import open_site, results
from app.errors import UserError

MAIN = Path(__file__).parent.parent / "main.py"


def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs accounts.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8501,
) -> None:
    """Run the web app and its worker."""
    from app.services import accounts

    if not (is_loopback(host) or accounts.listed(open_site())):
        raise UserError(
            f"Without accounts, Crosscam listens on loopback only, not on {host}. "
            "Add one with `crosscam user add NAME --role admin`."
        )
    from streamlit.web.cli import main as streamlit

    options = [f"--server.address={host}", f"--server.port={port}", "--server.headless=true"]
    streamlit(["run", str(MAIN), *options], prog_name="streamlit")


def worker() -> None:
    """Run the live cameras and the jobs, without the web app."""
    from app.worker.loop import work_for_ever

    work_for_ever(open_site())


def doctor() -> None:
    """Check the device, the models, the database, the media and the disk."""
    from app.services.doctor import examine

    findings = list(examine(open_site()))
    for finding in findings:
        results.print(f"{finding.subject:10}{finding.state:9}{finding.text}", soft_wrap=True)
    raise typer.Exit(any(finding.state == "problem" for finding in findings))
