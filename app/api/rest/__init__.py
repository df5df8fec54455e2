"""The HTTP API for other programs."""

from functools import cache

from starlette.concurrency import run_in_threadpool
from starlette.formparsers import MultiPartParser
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from app.services.site import Site

API_PATH = "/api"
LARGEST_JSON_BYTES, LARGEST_FORM_BYTES = 10**6, 100 * 2**20

# Starlette would put any photo over 1 MB into a temporary file, from the pages too.
MultiPartParser.spool_max_size = LARGEST_FORM_BYTES


def rest_routes(site: Site) -> list[Mount]:
    """The first request loads FastAPI, so that the app's start does not wait for it."""

    @cache
    def built() -> ASGIApp:
        from app.api.rest.application import build

        return build(site)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        await (await run_in_threadpool(built))(scope, receive, send)

    return [Mount(API_PATH, answer)]
