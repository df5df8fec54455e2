"""Crops, clips and exports over HTTP."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from app.addresses import CLIP_PATH, CROP_PATH, EXPORT_PATH, FOOTAGE_PATH, WATCH_PATH
from app.api.guard import actor_of
from app.errors import UserError
from app.services import audit, evidence, exporting, watches
from app.services.site import Site
from storage.errors import MediaUnavailable
from storage.media import MediaStore
from tracker.clips import Clip, stream_clip

PART_BYTES = 2**20


def media_routes(site: Site) -> list[Route]:
    def crop(sighting_id: int) -> Response:
        return Response(evidence.best_crop(site, sighting_id), media_type="image/jpeg")

    def watch(watch_id: int) -> Response:
        return Response(watches.picture(site, watch_id), media_type="image/jpeg")

    def clip(sighting_id: int) -> Response:
        return _streamed(evidence.sighting_clip(site, sighting_id))

    def footage(recording_id: int, seconds: float) -> Response:
        return _streamed(evidence.footage_clip(site, recording_id, seconds))

    def export(export_id: int) -> Response:
        key = exporting.export_key(site, export_id)
        return _download(site.store.media, key, f"crosscam-export-{export_id}.zip")

    return [
        _route(site, CROP_PATH, crop),
        _route(site, WATCH_PATH, watch),
        _route(site, CLIP_PATH, clip, "view-clip"),
        _route(site, FOOTAGE_PATH, footage, "view-footage"),
        _route(site, EXPORT_PATH, export, "download-export"),
    ]


def _route(site: Site, path: str, answer: Callable[..., Response], action: str = "") -> Route:
    def respond(request: Request) -> Response:
        try:
            response = answer(**request.path_params)
            if action:
                audit.record(site, actor_of(request), action, **request.path_params)
        except UserError as error:
            response = PlainTextResponse(str(error), 404)
        except MediaUnavailable as error:
            response = PlainTextResponse(str(error), 503)
        # Another store on the same port has other pictures under the same ids.
        response.headers["Cache-Control"] = "no-store"
        return response

    return Route(path.replace("_id}", "_id:int}").replace("seconds}", "seconds:float}"), respond)


def _download(media: MediaStore, key: str, name: str) -> Response:
    if isinstance(source := media.source(key), Path):
        return FileResponse(source, filename=name)
    headers = {
        "Content-Disposition": f'attachment; filename="{name}"',
        "Content-Length": str(media.size(key)),
    }
    file = source()
    parts = iter(partial(file.read, PART_BYTES), b"")
    return StreamingResponse(parts, 200, headers, "application/zip", BackgroundTask(file.close))


def _streamed(clip: Clip) -> Response:
    parts = stream_clip(clip)
    with evidence.reading("The recording"):
        head = next(parts)  # Once this is sent, a failure can no longer be explained.
    length = {"X-Duration": f"{(clip.span[1] - clip.span[0]) * clip.time_scale:.3f}"}
    # This also runs if the viewer leaves early, which frees the decoder's threads at once.
    closing = BackgroundTask(parts.close)
    return StreamingResponse(chain([head], parts), 200, length, "video/mp4", closing)
