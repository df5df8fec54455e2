"""Sightings, and the people that they are linked as."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from fastapi import Query
from pydantic import computed_field

from app.addresses import CLIP_PATH, CROP_PATH
from app.api.rest.common import (
    VIEWER,
    Actor,
    ById,
    ByPlace,
    Filters,
    Id,
    Output,
    Page,
    TheSite,
    new_router,
)
from app.services import audit, listing, routes
from app.services.sightings import browse
from reid.colours import Colour

router = new_router("Sightings and people")
ColourName = StrEnum("ColourName", list(Colour.__members__))  # type: ignore[misc]
Colours = Annotated[list[ColourName] | None, Query(description="Clothes of any of these colours.")]


class Sighting(Output):
    sighting_id: int
    person_id: int
    """It can change when people are linked again."""
    camera: str
    start: datetime | None
    """Null if the recording's start is unknown."""
    end: datetime | None
    file: str
    start_seconds: float
    """From the start of the recording."""
    end_seconds: float
    is_monochrome: bool

    @computed_field
    def crop_url(self) -> str:
        """A JPEG on this server, which takes the same token."""
        return CROP_PATH.format(sighting_id=self.sighting_id)

    @computed_field
    def clip_url(self) -> str:
        """An MP4 on this server, which takes the same token."""
        return CLIP_PATH.format(sighting_id=self.sighting_id)


class Person(Output):
    id: int
    sighting_count: int
    first_seen: datetime | None
    last_seen: datetime | None


@router.get("/sightings", openapi_extra=VIEWER)
def list_sightings(
    site: TheSite,
    scope: Filters,
    paging: ByPlace,
    actor: Actor,
    upper: Colours = None,
    lower: Colours = None,
) -> Page[Sighting]:
    """The latest come first, or with `after` the earliest. Those without a time come last."""
    top, bottom = (Colour(sum({Colour[name] for name in part or ()})) for part in (upper, lower))
    found = browse(site, scope, top, bottom, skip=paging.cursor, count=paging.count)
    audit.record(site, actor, "browse", **listing.browsed(scope, top, bottom))
    return paging.page(found)


@router.get("/sightings/{sighting_id}", openapi_extra=VIEWER)
def get_sighting(site: TheSite, sighting_id: Id, actor: Actor) -> Sighting:
    seen = listing.seen(site, sighting_id)
    audit.record(site, actor, "browse", sighting=sighting_id)
    return Sighting.model_validate(seen)


@router.get("/people", openapi_extra=VIEWER)
def list_people(site: TheSite, paging: ById, actor: Actor) -> Page[Person]:
    """The newest come first."""
    audit.record(site, actor, "browse")
    return paging.page(listing.people(site, paging.cursor, paging.count))


@router.get("/people/{person_id}/sightings", openapi_extra=VIEWER)
def get_route(site: TheSite, person_id: Id, paging: ByPlace, actor: Actor) -> Page[Sighting]:
    """List a person's sightings in order of time."""
    route = routes.route_of(site, person_id)
    audit.record(site, actor, "view-route", person=person_id)
    return paging.page_of_all(route.sightings)
