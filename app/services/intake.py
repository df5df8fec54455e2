"""The paths, addresses and photos that a caller gives, made ready for the other services."""

import os
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO
from zoneinfo import ZoneInfo

from app.errors import UserError
from app.services import feeds, importing, server_files
from app.services.importing import Plan, PlannedFile
from app.services.query_photos import people_in
from app.services.site import Report, Site
from app.services.start_times import exactly_in_zone
from reid.crops import Pixels
from reid.photos import read_photo
from tracker.live.address import Url


def address(site: Site, typed: str, user: str, password: str) -> Url | Path:
    """A file to replay must be one that the app may read."""
    read = feeds.read_address(typed, user, password)
    return server_files.check(site, read) if isinstance(read, Path) else read


def plan_on_server(site: Site, typed: str) -> Plan:
    path = server_files.check(site, Path(os.path.expanduser(typed)))  # noqa: PTH111
    is_allowed = partial(server_files.is_allowed, site)
    try:
        return importing.plan_path(path, site.settings.time_zone, is_allowed)
    except OSError as error:
        raise UserError(f"This path cannot be read: {error.strerror}.") from error


def as_told(
    files: list[PlannedFile], camera: str | None, start: datetime | None, zone: ZoneInfo
) -> list[PlannedFile]:
    """Give every file this camera and start, in place of those that were worked out."""
    if not files:
        raise UserError("No video files were found.")
    if camera is not None:
        files = [planned.on_camera(camera) for planned in files]
    cameras = [importing.camera_name(planned) for planned in files if not planned.problem]
    if start is None:
        return files
    if len(set(cameras)) < len(cameras):
        raise UserError(
            "Several files of one camera cannot all begin at one start. Index them one at a time."
        )
    return [planned.starting(exactly_in_zone(start, zone), zone) for planned in files]


def enqueue_readable(
    site: Site, plan: Plan, camera: str | None, start: datetime | None, actor: str
) -> tuple[list[int], list[str]]:
    """Return the ids of the jobs, and what was left out."""
    files = as_told(plan.files, camera, start, site.settings.time_zone)
    problems = [f"{f.name} cannot be read: {f.problem}." for f in files if f.problem]
    if not (readable := [planned for planned in files if not planned.problem]):
        raise UserError("\n".join(problems))
    return importing.enqueue(site, readable, actor), problems + plan.skipped


def person_in(site: Site, file: Path | IO[bytes], name: str, report: Report) -> Pixels:
    """Take the largest person, for a caller who cannot be asked to pick one."""
    people = people_in(site, read_photo(file, name))
    if people.is_guess:
        report(f"Nobody was detected in {name}, so the whole photo is used.")
    elif (count := len(people.crops)) > 1:
        report(f"{name} shows {count} people. The largest is used; crop it for another.")
    return people.crops[0]
