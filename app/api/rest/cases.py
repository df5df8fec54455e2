"""Cases, and exporting them."""

from datetime import datetime

from pydantic import Field, computed_field

from app.addresses import EXPORT_PATH
from app.api.rest.common import (
    INVESTIGATOR,
    Actor,
    ById,
    ByPlace,
    Id,
    Input,
    Output,
    Page,
    Text,
    TheSite,
    new_router,
)
from app.api.rest.sightings import Sighting
from app.errors import NotFound
from app.services import cases, exporting, listing
from storage import schema

router = new_router("Cases")


class Case(Output):
    id: int
    name: str
    notes: str
    actor: str
    created_at: datetime


class Confirmation(Output):
    actor: str
    created_at: datetime


class Entry(Output):
    seen: Sighting
    note: str
    confirmation: Confirmation | None


class Export(Output):
    id: int
    case_id: int
    sha256: str
    """Of the zip. Send it separately, for `crosscam verify`."""
    is_blurred: bool
    actor: str
    created_at: datetime

    @computed_field
    def url(self) -> str:
        """The zip on this server, which takes the same token."""
        return EXPORT_PATH.format(export_id=self.id)


class Saving(Input):
    name: Text
    sighting_ids: list[Id] = Field(min_length=1, max_length=cases.MOST_SIGHTINGS)
    note: Text = ""
    """It is added to each of these sightings."""


class CaseChange(Input):
    notes: Text


class Exporting(Input):
    blur: bool = False
    """Blur bystanders, and leave the original video out."""


@router.get("/cases", openapi_extra=INVESTIGATOR)
def list_cases(site: TheSite, paging: ById) -> Page[Case]:
    """The newest come first."""
    return paging.page(listing.newest(site, schema.Case, paging.cursor, paging.count))


@router.post("/cases", status_code=201, openapi_extra=INVESTIGATOR)
def save_to_case(site: TheSite, saving: Saving, actor: Actor) -> Case:
    """Add sightings to the case of this name, which is made if need be."""
    return get_case(site, cases.save(site, saving.name, saving.sighting_ids, saving.note, actor))


@router.get("/cases/{case_id}", openapi_extra=INVESTIGATOR)
def get_case(site: TheSite, case_id: Id) -> Case:
    return Case.model_validate(listing.one(site, schema.Case, case_id))


@router.patch("/cases/{case_id}", openapi_extra=INVESTIGATOR)
def replace_notes(site: TheSite, case_id: Id, change: CaseChange, actor: Actor) -> Case:
    cases.write_note(site, case_id, None, change.notes, actor)
    return get_case(site, case_id)


@router.get("/cases/{case_id}/sightings", openapi_extra=INVESTIGATOR)
def list_entries(site: TheSite, case_id: Id, paging: ByPlace) -> Page[Entry]:
    """They are in order of time."""
    return paging.page_of_all(cases.open_case(site, case_id).entries)


@router.delete(
    "/cases/{case_id}/sightings/{sighting_id}", status_code=204, openapi_extra=INVESTIGATOR
)
def remove_entry(site: TheSite, case_id: Id, sighting_id: Id, actor: Actor) -> None:
    if all(e.seen.sighting_id != sighting_id for e in cases.open_case(site, case_id).entries):
        raise NotFound(f"Sighting {sighting_id} is not in this case.")
    cases.remove(site, case_id, sighting_id, actor)


@router.get("/cases/{case_id}/exports", openapi_extra=INVESTIGATOR)
def list_exports(site: TheSite, case_id: Id, paging: ByPlace) -> Page[Export]:
    """The newest come first."""
    return paging.page_of_all(cases.open_case(site, case_id).exports)


@router.post("/cases/{case_id}/exports", status_code=201, openapi_extra=INVESTIGATOR)
def export_case(site: TheSite, case_id: Id, options: Exporting, actor: Actor) -> Export:
    """It answers once every clip is cut. If the connection ends first, the export is still made."""
    export = exporting.export_case(site, case_id, blur=options.blur, actor=actor)
    return Export.model_validate(export)
