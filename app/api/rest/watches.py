"""Standing queries on the live cameras."""

from datetime import datetime
from typing import Annotated

from fastapi import Form
from pydantic import computed_field

from app.addresses import WATCH_PATH
from app.api.rest import LARGEST_FORM_BYTES
from app.api.rest.common import (
    INVESTIGATOR,
    VIEWER,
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
from app.api.rest.photos import Photos
from app.services import listing, watches
from storage import schema
from storage.columns import now
from storage.schema import Sensitivity

router = new_router("Watches")


class Watch(Output):
    id: int
    name: str
    reason: str
    sensitivity: Sensitivity
    actor: str
    created_at: datetime
    ends_at: datetime

    @computed_field
    def is_active(self) -> bool:
        return self.ends_at > now()

    @computed_field
    def picture_url(self) -> str:
        """A JPEG on this server, which takes the same token."""
        return WATCH_PATH.format(watch_id=self.id)


class Begun(Output):
    watch: Watch
    alert_count: int
    """How many alerts the last hour gave."""
    cautions: list[str] = []  # noqa: RUF012


class Terms(Input):
    name: Text
    reason: Text = ""
    sensitivity: Sensitivity = Sensitivity.normal
    hours: float = watches.DEFAULT_HOURS
    """Until it ends."""

    def terms(self) -> watches.Terms:
        return watches.Terms(self.name, self.reason, self.sensitivity, self.hours)


class PhotoWatch(Terms, Photos):
    pass


@router.get("/watches", openapi_extra=VIEWER)
def list_watches(site: TheSite, paging: ById) -> Page[Watch]:
    """The newest come first."""
    return paging.page(listing.newest(site, schema.Watch, paging.cursor, paging.count))


@router.post(
    "/watches", status_code=201, max_body_size=LARGEST_FORM_BYTES, openapi_extra=INVESTIGATOR
)
def watch_by_photo(
    site: TheSite, form: Annotated[PhotoWatch, Form(media_type="multipart/form-data")], actor: Actor
) -> Begun:
    """The person's part of each photo is kept with the watch."""
    crops, doubts = form.crops(site)
    watch_id, count = watches.from_photos(site, crops, form.terms(), actor)
    return Begun(watch=get_watch(site, watch_id), alert_count=count, cautions=doubts)


@router.post("/sightings/{sighting_id}/watches", status_code=201, openapi_extra=INVESTIGATOR)
def watch_from_sighting(site: TheSite, sighting_id: Id, terms: Terms, actor: Actor) -> Begun:
    watch_id, count = watches.from_person(site, sighting_id, terms.terms(), actor)
    return Begun(watch=get_watch(site, watch_id), alert_count=count)


@router.get("/watches/{watch_id}", openapi_extra=VIEWER)
def get_watch(site: TheSite, watch_id: Id) -> Watch:
    return Watch.model_validate(listing.one(site, schema.Watch, watch_id))


@router.post("/watches/{watch_id}/end", openapi_extra=INVESTIGATOR)
def end_watch(site: TheSite, watch_id: Id, actor: Actor) -> Watch:
    """Its alerts stay."""
    watches.end(site, watch_id, actor)
    return get_watch(site, watch_id)
