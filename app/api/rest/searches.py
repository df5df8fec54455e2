"""Searching by photo, or from a sighting."""

from typing import Annotated

from fastapi import Form, Query
from pydantic import Field

from app.api.rest import LARGEST_FORM_BYTES
from app.api.rest.common import (
    INVESTIGATOR,
    Actor,
    Filters,
    Id,
    Output,
    Page,
    PlacePaging,
    TheSite,
    new_router,
)
from app.api.rest.photos import Photos
from app.api.rest.sightings import Sighting
from app.services import saved_searches, search
from app.services.footage import coverage
from app.services.watching import watched
from reid.partial import Part

DEEPEST_RANK = 5000

router = new_router("Search")


class Ranking(PlacePaging):
    cursor: int = Field(0, ge=0, le=DEEPEST_RANK)
    include_weak: bool = False


class Match(Sighting):
    score: float
    strength: search.Strength


class LastSeen(Output):
    seen: Sighting
    is_likely: bool
    """False if it rests on no strong or confirmed match."""


class Results(Page[Match]):
    search_id: int
    part: Part
    """What of the body was compared."""
    cautions: list[str]
    """Show these with the matches."""
    last_seen: LastSeen | None
    """The latest sighting on a live camera, whatever the filters."""
    coverage: dict[str, str]
    """What was searched on each camera, and where it has no footage."""


Wanted = Annotated[Ranking, Query()]


@router.post(
    "/searches", status_code=201, max_body_size=LARGEST_FORM_BYTES, openapi_extra=INVESTIGATOR
)
def search_by_photo(
    site: TheSite,
    form: Annotated[Photos, Form(media_type="multipart/form-data")],
    scope: Filters,
    wanted: Wanted,
    actor: Actor,
    whole: Annotated[bool, Query(description="Take each photo to show a whole body.")] = False,
) -> Results:
    """Rank sightings, the best first. Only the photos' vector is kept, for the later pages."""
    crops, doubts = form.crops(site)
    query = search.Query.of_photos(site, crops, as_whole=whole)
    search_id = saved_searches.from_photos(site, query, actor)
    results = get_results(site, search_id, scope, wanted, actor)
    results.cautions[:0] = doubts
    return results


@router.post("/sightings/{sighting_id}/searches", status_code=201, openapi_extra=INVESTIGATOR)
def search_from_sighting(
    site: TheSite, sighting_id: Id, scope: Filters, wanted: Wanted, actor: Actor
) -> Results:
    """Rank the other sightings by their likeness to this one."""
    search_id = saved_searches.from_sighting(site, sighting_id, actor)
    return get_results(site, search_id, scope, wanted, actor)


@router.get("/searches/{search_id}", openapi_extra=INVESTIGATOR)
def get_results(
    site: TheSite, search_id: Id, scope: Filters, wanted: Wanted, actor: Actor
) -> Results:
    """Run a search again, for a later page, other filters or newer footage."""
    query, top = saved_searches.reopen(site, search_id).query, wanted.cursor + wanted.count
    found = search.search(
        site, query, scope, top=top, include_weak=wanted.include_weak, actor=actor
    )
    page, cautions = wanted.page_of_all(found), search.cautions(query, found)
    if waiting := coverage(site).describe_waiting():
        cautions.append(f"These results may be incomplete. {waiting}")
    last, lanes = search.last_seen(site, query), watched(site, scope).lanes
    return Results(
        items=page.items,
        next=page.next,
        search_id=search_id,
        part=query.matched_part,
        cautions=cautions,
        last_seen=LastSeen.model_validate(last) if last else None,
        coverage={lane.camera: lane.describe(site.settings.time_zone) for lane in lanes},
    )
