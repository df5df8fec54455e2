"""From files, folders and uploads to jobs: which camera each is, and when it starts."""

import os
import re
import shutil
import uuid
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path, PurePath
from typing import IO
from zoneinfo import ZoneInfo

from app.errors import UserError
from app.services.file_names import group_into_cameras, start_in_name
from app.services.site import Site
from storage.schema import Event, Job, StartSource
from tracker.video import UnreadableVideo, VideoFile

VIDEO_SUFFIX = re.compile(
    r"\.(mp4|m4v|mov|3gp|mkv|webm|avi|asf|wmv|flv|mpe?g|mpv|vob|ts|m2ts|mts|ps|dav|h?26[45]|hevc"
    r"|mjpe?g|ogv|mxf|dv)",
    re.I,
)
MAX_FILES_IN_FOLDER = 50_000
MAX_CAMERA_NAME = 200
EARLIEST_YEAR, LATEST_YEAR = 1970, 2200
START_SOURCES = {
    StartSource.unknown: "unknown",
    StartSource.file_name: "file name",
    StartSource.metadata: "file metadata",
    StartSource.operator: "entered by hand",
}


@dataclass(frozen=True)
class PlannedFile:
    file: Path | IO[bytes]
    name: str
    camera: str
    start: datetime | None = None
    start_source: StartSource = StartSource.unknown
    seconds: float | None = None
    problem: str | None = None

    def starting(self, start: datetime | None, zone: ZoneInfo) -> "PlannedFile":
        """Take the operator's word for the start."""
        if start is None:
            return replace(self, start=None, start_source=StartSource.unknown)
        return replace(self, start=in_zone(start, zone), start_source=StartSource.operator)


@dataclass(frozen=True)
class Plan:
    files: list[PlannedFile]
    skipped: list[str]
    """Files in a folder that are not videos."""


def in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    """Read a time that names no zone as local."""
    if not EARLIEST_YEAR <= moment.year <= LATEST_YEAR:
        raise UserError(f"{moment} is not between the years {EARLIEST_YEAR} and {LATEST_YEAR}.")
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def plan_path(path: Path, zone: ZoneInfo) -> Plan:
    if not path.is_dir():
        return Plan([_examine(path, path.name, path.stem, zone)], [])
    videos, skipped = _list_folder(path)
    cameras = group_into_cameras(videos, fallback=path.resolve().name)
    files = [
        _examine(path / video, video.as_posix(), camera, zone)
        for video, camera in zip(videos, cameras, strict=True)
    ]
    return Plan(files, [printable(name) for name in skipped])


def plan_uploads(uploads: list[tuple[str, IO[bytes]]], zone: ZoneInfo) -> Plan:
    cameras = group_into_cameras([PurePath(PurePath(name).name) for name, _ in uploads], "Camera")
    files = [
        _examine(content, name, camera, zone)
        for (name, content), camera in zip(uploads, cameras, strict=True)
    ]
    return Plan(files, [])


def new_job(site: Site, planned: PlannedFile, actor: str) -> Job:
    """Keep an upload in the store. A file on the server is read where it lies."""
    if isinstance(planned.file, Path):
        key = site.store.media.key_in_place(planned.file)
    else:
        suffix = PurePath(planned.name).suffix
        key = f"uploads/{uuid.uuid4().hex}{suffix if VIDEO_SUFFIX.fullmatch(suffix) else ''}"
        planned.file.seek(0)
        with site.store.media.writing(key) as path, path.open("wb") as copy:
            shutil.copyfileobj(planned.file, copy)
    return Job(
        file_name=planned.name,
        media_key=key,
        camera_name=camera_name(planned),
        started_at=planned.start,
        start_source=planned.start_source,
        footage_seconds=planned.seconds,
        actor=actor,
    )


def enqueue(site: Site, files: list[PlannedFile], actor: str) -> None:
    """Leave files for the worker: all of them, or none if one has no camera name."""
    cameras = sorted({camera_name(planned) for planned in files})
    jobs = [new_job(site, planned, actor) for planned in files]
    with site.store.database.write() as session:
        session.add_all(jobs)
        details = {"files": len(jobs), "cameras": cameras}
        session.add(Event(actor=actor, action="import", details=details))


def camera_name(planned: PlannedFile) -> str:
    name = printable(planned.camera).strip()
    if not 0 < len(name) <= MAX_CAMERA_NAME:
        raise UserError(f"{planned.name} needs a camera name of 1 to {MAX_CAMERA_NAME} characters.")
    return name


def printable(name: str) -> str:
    """Replace the bytes of a file name that are not text, which no database or page takes."""
    return os.fsencode(name).decode(errors="replace")


def _list_folder(folder: Path) -> tuple[list[PurePath], list[str]]:
    videos: list[PurePath] = []
    skipped: list[str] = []
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: skipped.append(f"{error.filename} ({error.strerror})")
    ):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name).relative_to(folder)
            if VIDEO_SUFFIX.fullmatch(path.suffix) and not name.startswith("."):
                videos.append(path)
            else:
                skipped.append(path.as_posix())
        if len(videos) + len(skipped) > MAX_FILES_IN_FOLDER:
            raise UserError(
                f"{folder} holds over {MAX_FILES_IN_FOLDER:,} files. Import it in parts."
            )
    return videos, skipped


def _examine(file: Path | IO[bytes], name: str, camera: str, zone: ZoneInfo) -> PlannedFile:
    planned = PlannedFile(file, printable(name), printable(camera))
    try:
        video = VideoFile(file)
    except UnreadableVideo as error:
        return replace(planned, problem=str(error))
    planned = replace(planned, seconds=video.stated_seconds)
    # A DVR names a file by its first frame, but may stamp it with the time of export.
    for start, source in (
        (start_in_name(PurePath(name).stem), StartSource.file_name),
        (video.created_at, StartSource.metadata),
    ):
        if start and EARLIEST_YEAR <= start.year <= LATEST_YEAR:
            return replace(planned, start=in_zone(start, zone), start_source=source)
    return planned
