"""What pages poll for, so that they stay current without being run again."""

import time
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from app.addresses import ALERTS_PATH, CROP_PATH, HANDLING_PATH, LIVE_PATH
from app.api.guard import actor_of
from app.services import alerts, attention, feed_states, previews
from app.services.pictures import jpeg_url
from app.services.sightings import LARGEST_ID, people_of
from app.services.site import Site
from app.services.wording import ago
from storage.schema import AlertState

ALERTS_SHOWN = 3
_FRESH = {"Cache-Control": "no-store"}


def live_routes(site: Site) -> list[Route]:
    def cameras(request: Request) -> Response:
        return JSONResponse(_cameras(site, request.query_params.getlist("has")), headers=_FRESH)

    def waiting(_request: Request) -> Response:
        newest, count = alerts.unhandled(site, ALERTS_SHOWN)
        listed = {"alerts": [_alert(alert) for alert in newest], "count": count}
        return JSONResponse(listed | {"warnings": attention.warnings(site)}, headers=_FRESH)

    def handle(request: Request) -> Response:
        first, last, state = (request.path_params[name] for name in ("first", "last", "state"))
        if (
            state not in (AlertState.acknowledged, AlertState.dismissed)
            or max(first, last) > LARGEST_ID
        ):
            return Response(status_code=404)
        alerts.handle(site, first, last, AlertState(state), actor_of(request))
        return Response(status_code=204)

    handling = HANDLING_PATH.format(first="{first:int}", last="{last:int}", state="{state}")
    return [
        Route(LIVE_PATH, cameras),
        Route(ALERTS_PATH, waiting),
        Route(handling, handle, methods=["POST"]),
    ]


def _cameras(site: Site, known: list[str]) -> list[dict[str, Any]]:
    """A picture that the page already has is not sent again."""
    previews.ask_for(site)
    feeds = feed_states.states(site)
    latest = {f.camera_id: previews.read(site, f.camera_id) for f in feeds if f.state == "live"}
    shown = {id_: preview for id_, preview in latest.items() if preview}
    people = people_of(site, [id_ for each in shown.values() for id_, _ in each.boxes if id_])
    tiles = []
    for feed in feeds:
        tile: dict[str, Any] = {"id": feed.camera_id, "name": feed.name, "masks": feed.masks}
        tile |= {"state": feed.state, "text": feed.describe(site.settings.time_zone)}
        tile["isStrained"] = feed.is_overloaded or bool(feed.recording_problem)
        if preview := shown.get(feed.camera_id):
            tile["stamp"] = f"{feed.camera_id}-{preview.taken_at:.3f}"
            tile["age"] = time.time() - preview.taken_at
            tile["boxes"] = [
                {"sighting": id_, "person": people.get(id_ or 0), "sides": sides}
                for id_, sides in preview.boxes
            ]
            if tile["stamp"] not in known:
                tile["picture"] = jpeg_url(preview.jpeg)
        tiles.append(tile)
    return tiles


def _alert(alert: alerts.Raised) -> dict[str, Any]:
    return {
        "id": alert.id,
        "watch": alert.watch,
        "where": f"{alert.seen.camera}, {alert.seen_at:%T}",
        "ago": ago(alert.seen_at),
        "sighting": alert.seen.sighting_id,
        "crop": CROP_PATH.format(sighting_id=alert.seen.sighting_id),
    }
