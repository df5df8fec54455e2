"""What the operations share: roles, the caller, kinds of input, and paging."""

from collections.abc import Callable, Coroutine, Sequence
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field

from app.api.guard import actor_of
from app.roles import Role
from app.services.sightings import LARGEST_ID
from app.services.site import Site
from app.services.start_times import exactly_in_zone
from storage.scope import Scope

USUAL_PAGE, LARGEST_PAGE, DEEPEST_PLACE = 50, 500, 10**6
VIEWER, INVESTIGATOR, ADMIN = ({"x-role": role} for role in Role)

Item = TypeVar("Item")


class _RoleRoute(APIRoute):
    """An operation must name its role in `openapi_extra`. The check comes before its body."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.role: Role = options["openapi_extra"]["x-role"]
        super().__init__(*arguments, **options)
        self.description = f"{self.description}\n\nIt needs the {self.role} role.".strip()

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            if not request.scope["identity"].may(self.role):
                raise HTTPException(403, f"This needs the {self.role} role.")
            response = await handle(request)
            response.headers["Cache-Control"] = "no-store"
            return response

        return checked


def new_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_RoleRoute)


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _actor(request: Request) -> str:
    return actor_of(request)


TheSite = Annotated[Site, Depends(_site)]
Actor = Annotated[str, Depends(_actor)]
Id = Annotated[int, Field(ge=1, le=LARGEST_ID)]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
"""No path holds a null character, and PostgreSQL stores none."""


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Output(BaseModel):
    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


class Page(Output, Generic[Item]):
    items: list[Item]
    next: int | None
    """The `cursor` of the following page, if there is one."""


class _Paging(BaseModel):
    limit: int = Field(USUAL_PAGE, ge=1, le=LARGEST_PAGE)

    @property
    def count(self) -> int:
        """One more than is shown says whether another page follows."""
        return self.limit + 1


class IdPaging(_Paging):
    """For lists with the newest first, whose pages must not shift as rows are added."""

    cursor: Id | None = None

    def page(self, items: Sequence[Any]) -> Page[Any]:
        shown = list(items[: self.limit])
        return Page(items=shown, next=shown[-1].id if len(items) > self.limit else None)


class PlacePaging(_Paging):
    cursor: int = Field(0, ge=0, le=DEEPEST_PLACE)

    def page(self, items: Sequence[Any]) -> Page[Any]:
        """`items` start at the cursor."""
        following = self.cursor + self.limit if len(items) > self.limit else None
        return Page(items=list(items[: self.limit]), next=following)

    def page_of_all(self, items: Sequence[Any]) -> Page[Any]:
        return self.page(items[self.cursor :])


ById = Annotated[IdPaging, Query()]
ByPlace = Annotated[PlacePaging, Query()]


def _scope(
    site: TheSite,
    camera: Annotated[list[Text] | None, Query(description="Only cameras of these names.")] = None,
    after: datetime | None = None,
    before: datetime | None = None,
) -> Scope:
    zone = site.settings.time_zone
    after, before = (moment and exactly_in_zone(moment, zone) for moment in (after, before))
    return Scope(tuple(camera or ()), after, before)


Filters = Annotated[Scope, Depends(_scope)]
