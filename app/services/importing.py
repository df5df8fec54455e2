"""From files, folders and uploads to jobs: which camera each is, and when it starts."""

import os
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path, PurePath
from zoneinfo import ZoneInfo

from sqlalchemy import select

from app.errors import UserError
from app.services.file_names import camera_folder, group_into_cameras, start_in_name
from app.services.site import Site
from app.services.start_times import EARLIEST_YEAR, LATEST_YEAR, in_zone
from storage import jobs
from storage.schema import Event, Job, JobStatus, StartSource
from tracker.video import UnreadableVideo, VideoFile

VIDEO_SUFFIX = re.compile(
    r"\.(mp4|m4v|mov|3gp|mkv|webm|avi|asf|wmv|flv|mpe?g|mpv|vob|ts|m2ts|mts|ps|dav|h?26[45]|hevc"
    r"|mjpe?g|ogv|mxf|dv)",
    re.I,
)
MAX_FILES_IN_FOLDER = 50_000
MAX_CAMERA_NAME = 200


@dataclass(frozen=True)
class PlannedFile:
    file: Path
    name: str
    camera: str
    start: datetime | None = None
    start_source: StartSource = StartSource.unknown
    seconds: float = 0
    problem: str | None = None
    is_camera_given: bool = False
    is_upload: bool = False

    def on_camera(self, camera: str) -> "PlannedFile":
        return replace(self, camera=camera, is_camera_given=True)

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


def start_by_name(file_name: str, zone: ZoneInfo) -> datetime | None:
    start = start_in_name(PurePath(file_name).stem)
    return in_zone(start, zone) if start and EARLIEST_YEAR <= start.year <= LATEST_YEAR else None


def plan_paths(paths: list[Path], zone: ZoneInfo) -> Plan:
    """Where two folders both have a `ch01`, each is named for its folder."""
    plans = [plan_path(path, zone) for path in paths]
    prefixes = [camera_folder(PurePath(p.resolve().name)) if p.is_dir() else "" for p in paths]
    folders_of: dict[str, set[str]] = defaultdict(set)
    for plan, prefix in zip(plans, prefixes, strict=True):
        for planned in plan.files:
            folders_of[planned.camera].add(prefix)
    files = [
        replace(planned, camera=f"{prefix} {planned.camera}".strip())
        if len(folders_of[planned.camera]) > 1
        else planned
        for plan, prefix in zip(plans, prefixes, strict=True)
        for planned in plan.files
    ]
    return Plan(files, [name for plan in plans for name in plan.skipped])


def plan_path(
    path: Path, zone: ZoneInfo, is_allowed: Callable[[Path], bool] = lambda _: True
) -> Plan:
    if not path.is_dir():
        return Plan([_examine(path, path.name, path.stem, zone)], [])
    videos, skipped = _list_folder(path, is_allowed)
    cameras = group_into_cameras(videos, fallback=path.resolve().name)
    files = [
        _examine(path / video, video.as_posix(), camera, zone)
        for video, camera in zip(videos, cameras, strict=True)
    ]
    return Plan(files, [printable(name) for name in skipped])


def plan_uploads(uploads: list[tuple[str, Path]], zone: ZoneInfo) -> Plan:
    cameras = group_into_cameras([PurePath(PurePath(name).name) for name, _ in uploads], "Camera")
    files = [
        replace(_examine(file, name, camera, zone), is_upload=True)
        for (name, file), camera in zip(uploads, cameras, strict=True)
    ]
    return Plan(files, [])


def enqueue(site: Site, files: list[PlannedFile], actor: str) -> list[int]:
    """Queue all the files, or none if one has no camera name. Return the ids of their jobs."""
    cameras = [camera_name(planned) for planned in files]
    with _kept(site, files) as keys, site.store.database.write() as session:
        # Importing a file again restarts its earlier job, if that never came to anything.
        open_jobs = select(Job).where(Job.status.in_([*jobs.UNFINISHED, JobStatus.refused]))
        earlier = {job.media_key: job for job in session.scalars(open_jobs)}
        queued = [earlier.pop(key) if key in earlier else Job(media_key=key) for key in keys]
        for job, planned, camera in zip(queued, files, cameras, strict=True):
            job.file_name, job.actor = planned.name, actor
            # A recording that is under way may have been corrected, which a guess must not undo.
            if job.recording_id is None or planned.is_camera_given:
                job.camera_name = camera
            if job.recording_id is None or planned.start_source == StartSource.operator:
                job.started_at, job.start_source = planned.start, planned.start_source
            job.footage_seconds = planned.seconds
            jobs.requeue(job)
        session.add_all(queued)
        details = {"files": len(files), "cameras": sorted(set(cameras))}
        session.add(Event(actor=actor, action="import", details=details))
    return [job.id for job in queued]


def retry_refused(site: Site, actor: str) -> None:
    with site.store.database.write() as session:
        for job in session.scalars(select(Job).filter_by(status=JobStatus.refused)):
            jobs.requeue(job)
        session.add(Event(actor=actor, action="retry", details={}))


@contextmanager
def _kept(site: Site, files: list[PlannedFile]) -> Iterator[list[str]]:
    """Give each file its key. Uploads move to their lasting place, and back if queueing fails."""
    media, keys = site.store.media, []
    with ExitStack() as moves:
        for planned in files:
            if not planned.is_upload:
                keys.append(media.key_in_place(planned.file))
                continue
            suffix = PurePath(planned.name).suffix
            keys.append(
                f"uploads/{uuid.uuid4().hex}{suffix * bool(VIDEO_SUFFIX.fullmatch(suffix))}"
            )
            moves.enter_context(media.taking_in(planned.file, keys[-1]))
        yield keys


def camera_name(planned: PlannedFile) -> str:
    name = printable(planned.camera).strip()
    if not 0 < len(name) <= MAX_CAMERA_NAME:
        raise UserError(f"{planned.name} needs a camera name of 1 to {MAX_CAMERA_NAME} characters.")
    return name


def printable(name: str) -> str:
    """Replace the bytes of a file name that are not text, which no database or page takes."""
    return os.fsencode(name).decode(errors="replace")


def _list_folder(
    folder: Path, is_allowed: Callable[[Path], bool]
) -> tuple[list[PurePath], list[str]]:
    videos: list[PurePath] = []
    skipped: list[str] = []
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: skipped.append(f"{error.filename} ({error.strerror})")
    ):
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and is_allowed(Path(parent, name))
        )
        for name in sorted(names):
            path = Path(parent, name).relative_to(folder)
            if not VIDEO_SUFFIX.fullmatch(path.suffix) or name.startswith("."):
                skipped.append(path.as_posix())
            elif is_allowed(folder / path):
                videos.append(path)
            else:
                skipped.append(f"{path.as_posix()} (a link out of the folders that may be read)")
        if len(videos) + len(skipped) > MAX_FILES_IN_FOLDER:
            raise UserError(
                f"{folder} holds over {MAX_FILES_IN_FOLDER:,} files. Import it in parts."
            )
    return videos, skipped


def _examine(file: Path, name: str, camera: str, zone: ZoneInfo) -> PlannedFile:
    planned = PlannedFile(file, printable(name), printable(camera))
    try:
        video = VideoFile(file)
    except UnreadableVideo as error:
        return replace(planned, problem=str(error))
    planned = replace(planned, seconds=video.expected_seconds)
    # A DVR names a file by its first frame, but may stamp it with the time of export.
    for start, source in (
        (start_by_name(name, zone), StartSource.file_name),
        (video.created_at, StartSource.metadata),
    ):
        if start and EARLIEST_YEAR <= start.year <= LATEST_YEAR:
            return replace(planned, start=in_zone(start, zone), start_source=source)
    return planned
