"""The operations as one FastAPI app, with its docs and its refusals."""

from typing import Any

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from app.api.rest import (
    LARGEST_JSON_BYTES,
    alerts,
    cameras,
    cases,
    imports,
    searches,
    sightings,
    watches,
)
from app.errors import EXPECTED, NotFound, UserError
from app.services.site import Site
from reid.errors import UnreadablePhoto
from storage.errors import is_disk_full

DESCRIPTION = """
Send a token from `crosscam token add` as `Authorization: Bearer TOKEN`. This page uses your log-in.

A list gives `items` and `next`. Pass `next` as `cursor` for the following page, until it is null.
Times are ISO 8601, and one without an offset is read in the site's zone.
"""
PROBLEMS_NAMED = 10
_TEXT = {"content": {"text/plain": {"schema": {"type": "string"}}}}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request is refused, and the text says why.", **_TEXT},
    "5XX": {"description": "The models, the store or the disk cannot be used.", **_TEXT},
}


def build(site: Site) -> FastAPI:
    api: FastAPI = FastAPIOffline(
        title="Crosscam",
        version="1",
        description=DESCRIPTION,
        redoc_url=None,  # It fetches a logo from its makers.
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
        max_body_size=LARGEST_JSON_BYTES,
        responses=_REFUSALS,
        # This only describes tokens. The guard has checked them.
        dependencies=[Depends(HTTPBearer(scheme_name="Token", auto_error=False))],
    )
    api.state.site, api.state.streams = site, set()
    for part in (cameras, imports, searches, sightings, watches, alerts, cases):
        api.include_router(part.router)
    for kind in (*EXPECTED, HTTPException, RequestValidationError, OSError, OperationalError):
        api.add_exception_handler(kind, _refuse)
    return api


async def _refuse(_request: Request, error: Exception) -> Response:
    """Refusals are plain text, like the guard's."""
    text, headers = str(error), None
    match error:
        case HTTPException():
            status, text, headers = error.status_code, error.detail, error.headers
        case RequestValidationError():  # FastAPI's own answer quotes the input, passwords and all.
            problems = error.errors()[:PROBLEMS_NAMED]
            lines = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in problems)
            status, text = 422, "\n".join(lines)
        case NotFound():
            status = 404
        case UserError() | UnreadablePhoto():
            status = 400
        case _ if is_disk_full(error):
            status, text = 507, "The server's disk is full."
        case _ if isinstance(error, EXPECTED):
            status = 503
        case _:
            raise error
    return PlainTextResponse(text.encode(errors="replace"), status, headers)
