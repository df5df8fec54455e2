"""`crosscam export-case` and `crosscam verify`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.terminal import actor, open_site, progress_bar, results
from app.errors import UserError


def export_case(
    name: Annotated[str, typer.Argument(help="The name of a case made in the app.")],
    file: Annotated[Path, typer.Argument(help="The zip to write. It must not exist yet.")],
    blur: Annotated[
        bool, typer.Option("--blur", help="Blur bystanders, and leave the original video out.")
    ] = False,
) -> None:
    """Write a case's report, clips and hashes to one zip."""
    from app.services import cases, exporting
    from storage.files import whole_file

    site = open_site()
    if (case_id := cases.case_ids(site).get(name)) is None:
        raise UserError(f"There is no case named {name}.")
    if file.exists() or not file.parent.is_dir():
        raise UserError(f"{file} already exists, or its folder does not.")
    with progress_bar() as bar:
        task = bar.add_task("Exporting")

        def advance(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        export = exporting.export_case(site, case_id, blur=blur, actor=actor(), on_progress=advance)
    with whole_file(file) as path:
        site.store.media.copy_to(export.media_key, path)
    results.print(f"{export.sha256}  {file}", soft_wrap=True)


def verify(
    file: Annotated[Path, typer.Argument(help="An exported zip.", readable=False)],
    sha256: Annotated[
        str | None,
        typer.Option(help="The hash given at export. Without it, this store's record is used."),
    ] = None,
) -> None:
    """Check that an exported case is unchanged."""
    from app.services import verifying
    from app.services.wording import full_time
    from storage.media import sha256_of

    actual, faults = sha256_of(file), verifying.faults_inside(file)
    origin = "the one given"
    if sha256 is not None:
        if sha256.strip().lower() != actual:
            faults.append(f"Its SHA-256 is {actual}, which is not the one given.")
    elif export := verifying.recorded_export(site := open_site(), actual):
        when = full_time(export.created_at.astimezone(site.settings.time_zone))
        origin = f"that of the export of {export.case.name} by {export.actor} on {when}"
    else:
        faults.append(
            f"Its SHA-256 is {actual}, and this store made no such export. "
            "If it comes from elsewhere, get the hash from its sender and pass it as --sha256."
        )
    if faults:
        raise UserError("\n".join([f"{file} is NOT verified.", *faults]))
    verdict = f"{file} is verified. Each file matches SHA256SUMS, and the zip's hash is {origin}."
    results.print(verdict, soft_wrap=True)
