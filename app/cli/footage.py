"""`crosscam index` and `crosscam export-mot`."""

from contextlib import closing, nullcontext
from datetime import datetime
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.terminal import (
    actor,
    catch_up_with_encoder,
    open_site,
    print_json,
    progress_bar,
    results,
    say,
)

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from app.services.importing import PlannedFile
    from app.worker.cluster.process import Dispatch
    from storage.schema import Job


class Ids(StrEnum):
    sighting = "sighting"
    person = "person"


def index(
    paths: Annotated[list[Path], typer.Argument(help="Video files and folders.", readable=False)],
    camera: Annotated[str | None, typer.Option(help="The camera of every file given.")] = None,
    start: Annotated[
        datetime | None,
        typer.Option(
            parser=datetime.fromisoformat,
            metavar="ISO8601",
            help="When the first frame was recorded. Without an offset, it is local time.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per file.")] = False,
) -> None:
    """Find the people in recordings, and link them across cameras."""
    from app.settings import load_settings
    from app.worker.cluster.process import Dispatch

    with closing(Dispatch()) if load_settings().ray_address else nullcontext() as dispatch:
        _index(paths, camera, start, as_json, dispatch)


def export_mot(
    file: Annotated[Path, typer.Argument(help="The text file to write.")],
    camera: Annotated[str, typer.Option(help="The camera to export.")],
    ids: Annotated[Ids, typer.Option(help="What the id column holds.")] = Ids.sighting,
) -> None:
    """Write a camera's boxes in the MOTChallenge format."""
    from app.services import mot

    rows = mot.export_mot(open_site(), camera, file, by_person=ids == Ids.person, actor=actor())
    say(f"Wrote {rows:,} rows to {file}.")


def _index(
    paths: list[Path],
    camera: str | None,
    start: datetime | None,
    as_json: bool,
    dispatch: "Dispatch | None",
) -> None:
    from app.services.importing import enqueue
    from app.services.indexing import see_through
    from app.worker.cluster.remote import follow
    from storage.schema import JobStatus

    site = open_site()
    files = _plan(paths, camera, start, site.settings.time_zone)
    if not all(planned.problem for planned in files):
        if not dispatch:
            site.encoder()
            site.detector()
        catch_up_with_encoder(site)
    job_ids = enqueue(site, files, actor())
    if dispatch:
        dispatch.begin(job_ids)
    finish = partial(follow, dispatch) if dispatch else see_through
    any_refused, finished_seconds = False, 0.0
    with progress_bar() as bar:
        task = bar.add_task("", total=sum(planned.seconds for planned in files))

        def advance(seconds: float) -> None:
            bar.update(task, completed=finished_seconds + seconds)

        for number, (planned, job_id) in enumerate(zip(files, job_ids, strict=True), 1):
            bar.update(task, description=f"{number}/{len(files)} {planned.name}")
            try:
                job = finish(site, job_id, advance)
            except KeyboardInterrupt:
                say("Stopped. To index the files still waiting, run this again or start the app.")
                raise
            finished_seconds += planned.seconds
            any_refused |= job.status == JobStatus.refused
            _report(planned, job, as_json)
    raise typer.Exit(any_refused)


def _plan(
    paths: list[Path], camera: str | None, start: datetime | None, zone: "ZoneInfo"
) -> list["PlannedFile"]:
    from app.services.importing import plan_paths
    from app.services.intake import as_told

    plan = plan_paths(paths, zone)
    for name in plan.skipped:
        say(f"Skipped {name}: not a video file.")
    return as_told(plan.files, camera, start, zone)


def _report(planned: "PlannedFile", job: "Job", as_json: bool) -> None:
    from app.services.start_times import describe_source
    from app.services.wording import count_of, duration

    start = planned.start  # It has the zone, but the camera's own or a correction may overrule it.
    if job.started_at and not (start and start.timestamp() == job.started_at.timestamp()):
        start = job.started_at
    if as_json:
        print_json(
            {
                "path": str(planned.file),
                "status": job.status,
                "message": job.message,
                "sightings": job.sighting_count,
                "footage_seconds": round(job.done_seconds, 3),
                "seconds": round(job.work_seconds, 3),
                "camera": job.camera_name,
                "start": start,
                "start_source": job.start_source,
            }
        )
        return
    if job.recording_id:
        source = describe_source(job.start_source, start)
        begins = f"{start:%F %T %Z} ({source})" if start else source
        results.print(
            f"{job.file_name}: {count_of(job.sighting_count, 'sighting')} in "
            f"{duration(job.done_seconds)} of footage, indexed in {duration(job.work_seconds)}. "
            f"Camera {job.camera_name}, start {begins}.",
            soft_wrap=True,
        )
    if job.message:
        say(job.message)
