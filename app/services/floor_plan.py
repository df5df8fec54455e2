"""The site's floor plan, where the cameras are on it, and a route drawn over it."""

from collections.abc import Sequence
from html import escape
from itertools import groupby, pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from app.services.cameras import all_cameras
from app.services.pictures import as_jpeg, data_url, sized, stored_picture
from app.services.sightings import Seen, fetch
from app.services.site import Site
from reid.crops import Pixels
from storage.schema import Camera, Event

KEY = "floor-plan.jpg"
LONGEST_SIDE = 1400
ROUTE_COLOUR = (31, 111, 235)
STOPS_LABELLED = 6


def save_plan(site: Site, picture: Pixels, actor: str) -> None:
    site.store.media.put(KEY, as_jpeg(sized(picture, LONGEST_SIDE)))
    with site.store.database.write() as session:
        session.add(Event(actor=actor, action="floor-plan", details={}))


def place_camera(site: Site, camera_id: int, x: float, y: float, actor: str) -> None:
    with site.store.database.write() as session:
        camera = fetch(session, Camera, camera_id)
        camera.plan_x, camera.plan_y = min(max(x, 0), 1), min(max(y, 0), 1)
        session.add(Event(actor=actor, action="place-camera", details={"camera": camera.name}))


def plan_html(site: Site, sightings: Sequence[Seen] = ()) -> str:
    """Number the stops of a route in order of time. Without a plan, return nothing."""
    if not site.store.media.stamp(KEY):
        return ""
    plan = stored_picture(site.store.media, KEY).copy()
    places = {
        camera.name: (camera.plan_x, camera.plan_y)
        for camera in all_cameras(site)
        if camera.plan_x is not None and camera.plan_y is not None
    }
    stops = [camera for camera, _ in groupby(seen.camera for seen in sightings if seen.start)]
    for one, other in set(pairwise(stops)):
        if one in places and other in places:
            _draw_arrow(
                plan, *(np.multiply(places[end], plan.shape[1::-1]) for end in (one, other))
            )
    pins = []
    for camera, (x, y) in places.items():
        numbers = [str(number) for number, stop in enumerate(stops, 1) if stop == camera]
        order = ", ".join(numbers[:STOPS_LABELLED] + ["…"] * (len(numbers) > STOPS_LABELLED))
        pins.append(
            f'<span class="pin{" visited" if order else ""}" style="left:{x:.2%};top:{y:.2%}">'
            f"<span>{escape(camera)}{order and f' <b>{order}</b>'}</span></span>"
        )
    image = f'<img alt="The floor plan" data-action="place" src="{data_url(plan)}">'
    return f'<div class="plan">{image}{"".join(pins)}</div>'


def _draw_arrow(plan: Pixels, start: NDArray[np.float64], end: NDArray[np.float64]) -> None:
    """Keep to one side of the line between two cameras, so that the way back shows too."""
    length = max(float(np.linalg.norm(end - start)), 1)
    along = (end - start) / length
    aside, short = 7 * along[::-1] * [-1, 1], min(22, length / 4) * along
    ends = [
        point.round().astype(int).tolist() for point in (start + short + aside, end - short + aside)
    ]
    cv2.arrowedLine(
        plan, ends[0], ends[1], ROUTE_COLOUR, 4, cv2.LINE_AA, tipLength=min(0.4, 22 / length)
    )
