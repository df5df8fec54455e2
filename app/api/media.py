"""Crops and clips over HTTP, with the range requests that browsers play video by."""

from collections.abc import Callable
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from app.addresses import CLIP_PATH, CROP_PATH
from app.errors import UserError
from app.services import evidence
from app.services.site import Site


def media_routes(site: Site) -> list[Route]:
    def route(path: str, find: Callable[[Site, int], Path]) -> Route:
        def respond(request: Request) -> Response:
            try:
                file = find(site, request.path_params["sighting_id"])
            except UserError as error:
                return PlainTextResponse(str(error), 404)
            # Another store on the same port has other pictures under the same ids.
            return FileResponse(file, headers={"Cache-Control": "no-store"})

        return Route(path.format(sighting_id="{sighting_id:int}"), respond)

    return [route(CROP_PATH, evidence.best_crop), route(CLIP_PATH, evidence.clip)]
