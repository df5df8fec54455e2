"""Watches' hits, as a list and as a stream."""

import time
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated, Literal

import anyio
from fastapi import Depends, Header, HTTPException, Query, Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool

from app.api.guard import secret_of
from app.api.rest.common import (
    INVESTIGATOR,
    LARGEST_PAGE,
    VIEWER,
    Actor,
    ById,
    Id,
    Input,
    Output,
    Page,
    TheSite,
    new_router,
)
from app.api.rest.sightings import Sighting
from app.services import alerts, credentials, listing
from storage.schema import AlertState

POLL_SECONDS, MOST_STREAMS = 0.5, 100

router = new_router("Alerts")


class Alert(Output):
    id: int
    watch_id: int
    watch: str
    reason: str
    seen: Sighting
    score: float
    seen_at: datetime
    """The time of the frame that matched."""
    raised_at: datetime
    state: AlertState
    handled_by: str | None


class Handling(Input):
    state: Literal["acknowledged", "dismissed"]


@router.get("/alerts", openapi_extra=VIEWER)
def list_alerts(
    site: TheSite, paging: ById, watch_id: Id | None = None, state: AlertState | None = None
) -> Page[Alert]:
    """The newest come first."""
    return paging.page(listing.alerts_before(site, paging.cursor, paging.count, watch_id, state))


async def _counted(request: Request) -> AsyncIterator[None]:
    streams: set[int] = request.app.state.streams
    if len(streams) >= MOST_STREAMS:
        raise HTTPException(429, f"At most {MOST_STREAMS} alert streams can be open.")
    streams.add(id(request))
    try:
        yield
    finally:
        streams.remove(id(request))


@router.get(
    "/alerts/stream",
    status_code=200,
    response_class=Response,
    responses={200: {"content": {"text/event-stream": {}}}},
    dependencies=[Depends(_counted)],
    openapi_extra=VIEWER,
)
def stream_alerts(
    site: TheSite,
    request: Request,
    last_event_id: Annotated[int | None, Header(ge=0, description="0 replays them all.")] = None,
    seconds: Annotated[float, Query(ge=0, description="End after this long.")] = 86400,
) -> EventSourceResponse:
    """Send each new alert as a server-sent event named `alert`, with the alert's id and JSON.

    `Last-Event-ID` resumes after that alert. The stream ends when its token or log-in does.
    """
    newest, deadline = listing.newest_alert_id(site), time.monotonic() + seconds

    def following(last: int) -> list[alerts.Raised] | None:
        is_allowed = credentials.identify(site, secret_of(request)) == request.scope["identity"]
        return listing.alerts_after(site, last, LARGEST_PAGE) if is_allowed else None

    async def events(last: int) -> AsyncIterator[ServerSentEvent]:
        yield ServerSentEvent(id=str(last))  # So that even a stream with no alert can be resumed.
        while (raised := await run_in_threadpool(following, last)) is not None:
            for alert in raised:
                last, data = alert.id, Alert.model_validate(alert).model_dump_json()
                yield ServerSentEvent(data, event="alert", id=str(last))
            if not raised:
                if time.monotonic() >= deadline:
                    return
                await anyio.sleep(POLL_SECONDS)

    # FastAPI's own event streams would keep the server from stopping. An id beyond the newest
    # comes from before a restore.
    return EventSourceResponse(
        events(newest if last_event_id is None else min(last_event_id, newest))
    )


@router.patch("/alerts/{alert_id}", openapi_extra=INVESTIGATOR)
def handle_alert(site: TheSite, alert_id: Id, handling: Handling, actor: Actor) -> Alert:
    """Acknowledge or dismiss a new alert. One that has been handled stays as it is."""
    alerts.handle(site, alert_id, alert_id, AlertState(handling.state), actor)
    return Alert.model_validate(listing.alert(site, alert_id))
