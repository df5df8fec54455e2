"""Cameras, their clocks and their live streams."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Request
from pydantic import Field

from app.api.rest.common import (
    ADMIN,
    INVESTIGATOR,
    VIEWER,
    Actor,
    ByPlace,
    Id,
    Input,
    Output,
    Page,
    Text,
    TheSite,
    new_router,
)
from app.roles import Role
from app.services import cameras, clocks, feed_states, feeds, intake, listing
from app.services.site import Site
from storage import schema

router = new_router("Cameras")
_OFFSET = Field(ge=-clocks.LARGEST_OFFSET_SECONDS, le=clocks.LARGEST_OFFSET_SECONDS)


class Stream(Output):
    address: str | None
    """Without its password, and only for an admin."""
    state: feed_states.State
    cause: str | None
    """Why it is not live."""
    picture_at: datetime | None
    analysed_rate: float
    wanted_rate: float
    delay_seconds: float
    recording_problem: str | None
    masks: list[list[float]]
    is_from_config: bool


class Camera(Output):
    id: int
    name: str
    time_zone: str
    clock_offset_seconds: float
    stream: Stream | None = None
    """Null for a camera that has only imported files."""


class NewStream(Input):
    name: Text
    """The camera, which is made if need be."""
    address: Text
    """An rtsp:// or http:// address, or a file below the import folders to replay."""
    user: Text = ""
    password: Text = ""


class CameraChange(Input):
    name: Text | None = None
    time_zone: ZoneInfo | None = None
    clock_offset_seconds: Annotated[float, _OFFSET] | None = None
    """What to add to its clock to give the true time."""


class StreamChange(Input):
    is_paused: bool | None = None
    masks: list[list[float]] | None = None
    """Areas to ignore. Each is left, top, right and bottom, from 0 to 1."""


@router.get("/cameras", openapi_extra=VIEWER)
def list_cameras(site: TheSite, request: Request, paging: ByPlace) -> Page[Camera]:
    """They are in order of name."""
    return paging.page_of_all(_shown(site, request, cameras.all_cameras(site)))


@router.post("/cameras", status_code=201, openapi_extra=ADMIN)
def add_live_camera(site: TheSite, request: Request, new: NewStream, actor: Actor) -> Camera:
    """Add a live camera, or change one's address. It need not answer yet: watch its `state`."""
    feeds.add(site, new.name, intake.address(site, new.address, new.user, new.password), actor)
    return _shown(site, request, [listing.camera_named(site, new.name.strip())])[0]


@router.get("/cameras/{camera_id}", openapi_extra=VIEWER)
def get_camera(site: TheSite, request: Request, camera_id: Id) -> Camera:
    return _shown(site, request, [listing.one(site, schema.Camera, camera_id)])[0]


@router.patch("/cameras/{camera_id}", openapi_extra=INVESTIGATOR)
def change_camera(
    site: TheSite, request: Request, camera_id: Id, change: CameraChange, actor: Actor
) -> Camera:
    """Rename a camera, or correct its times."""
    name = listing.one(site, schema.Camera, camera_id).name
    if change.name not in (None, name):
        name = cameras.rename(site, camera_id, change.name or "", actor)
    if change.clock_offset_seconds is not None:
        clocks.set_offset(site, name, change.clock_offset_seconds, actor)
    if change.time_zone:
        clocks.set_time_zone(site, name, change.time_zone, actor)
    return get_camera(site, request, camera_id)


@router.patch("/cameras/{camera_id}/stream", openapi_extra=ADMIN)
def change_stream(
    site: TheSite, request: Request, camera_id: Id, change: StreamChange, actor: Actor
) -> Camera:
    """Pause, resume or mask a live camera."""
    name = listing.one(site, schema.Camera, camera_id).name
    if change.masks is not None:
        feeds.set_masks(site, name, change.masks, actor)
    if change.is_paused is not None:
        feeds.pause(site, name, change.is_paused, actor)
    return get_camera(site, request, camera_id)


@router.delete("/cameras/{camera_id}/stream", status_code=204, openapi_extra=ADMIN)
def remove_stream(site: TheSite, camera_id: Id, actor: Actor) -> None:
    """What it has recorded stays. A camera that has recorded nothing goes too."""
    feeds.remove(site, listing.one(site, schema.Camera, camera_id).name, actor)


def _shown(site: Site, request: Request, rows: Sequence[schema.Camera]) -> list[Camera]:
    shown = {row.id: Camera.model_validate(row) for row in rows}
    for feed in feed_states.states(site):
        if camera := shown.get(feed.camera_id):
            camera.stream = Stream.model_validate(feed)
            if not request.scope["identity"].may(Role.admin):
                camera.stream.address = None
    return list(shown.values())
