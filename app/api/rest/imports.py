"""Recordings to index, from the server's folders or by upload."""

from datetime import datetime
from typing import Annotated

from fastapi import Query, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from app.api.rest.common import (
    INVESTIGATOR,
    Actor,
    ById,
    Id,
    Input,
    Output,
    Page,
    Text,
    TheSite,
    new_router,
)
from app.api.uploads import receive_upload
from app.services import importing, intake, listing, uploads
from storage.schema import Job, JobStatus, StartSource

router = new_router("Imports")
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class Import(Output):
    id: int
    file_name: str
    camera_name: str
    started_at: datetime | None
    """When its first frame was recorded, by the camera's own clock."""
    start_source: StartSource
    status: JobStatus
    message: str
    footage_seconds: float
    done_seconds: float
    sighting_count: int
    actor: str
    created_at: datetime


class Queued(Output):
    imports: list[Import]
    skipped: list[str]
    """Files that are not videos, or cannot be read."""


class Facts(Input):
    camera: Text | None = None
    """By default it is worked out from the names of the files."""
    start: datetime | None = None
    """When the first frame was recorded. By default it comes from the file's name or metadata."""


class ServerPath(Facts):
    path: Text
    """A file or folder below `access.import_folders`."""


class Upload(Facts):
    name: Text = Field(min_length=1, max_length=uploads.LONGEST_NAME)
    """The file's name."""


@router.get("/imports", openapi_extra=INVESTIGATOR)
def list_imports(site: TheSite, paging: ById, status: JobStatus | None = None) -> Page[Import]:
    """The newest come first."""
    return paging.page(listing.newest(site, Job, paging.cursor, paging.count, status=status))


@router.post("/imports", status_code=202, openapi_extra=INVESTIGATOR)
def import_from_server(site: TheSite, source: ServerPath, actor: Actor) -> Queued:
    """Queue a file or folder. It is read where it lies, so keep it there for its clips to play."""
    plan = intake.plan_on_server(site, source.path)
    ids, skipped = intake.enqueue_readable(site, plan, source.camera, source.start, actor)
    return Queued(imports=[get_import(site, id_) for id_ in ids], skipped=skipped)


@router.post(
    "/imports/upload",
    status_code=202,
    max_body_size=uploads.LARGEST_BYTES,
    openapi_extra={**INVESTIGATOR, "requestBody": {"required": True, "content": _FILE}},
)
async def upload_video(
    site: TheSite, request: Request, upload: Annotated[Upload, Query()], actor: Actor
) -> Import:
    """Queue the video in the body, which is streamed to the disk. State its `Content-Length`."""
    batch = uploads.new_batch()

    def enqueue() -> Import:
        plan = importing.plan_uploads(uploads.staged(site, batch), site.settings.time_zone)
        ids, _ = intake.enqueue_readable(site, plan, upload.camera, upload.start, actor)
        return get_import(site, ids[0])

    try:
        await receive_upload(site, request, batch, upload.name)
        return await run_in_threadpool(enqueue)
    finally:
        await run_in_threadpool(uploads.forget, uploads.staged(site, batch))


@router.get("/imports/{import_id}", openapi_extra=INVESTIGATOR)
def get_import(site: TheSite, import_id: Id) -> Import:
    """It is over once its status is neither `queued` nor `running`."""
    return Import.model_validate(listing.one(site, Job, import_id, "import"))
