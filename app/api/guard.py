"""The one gate before pages, websocket, uploads, pictures, clips and data alike."""

import json
import re
from urllib.parse import quote, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from app.addresses import HEALTH_PATH, IDENTITY_HEADER, LOG_IN_PATH, is_loopback
from app.api.limits import Allowance
from app.roles import Identity, Role
from app.services import credentials
from app.services.site import Site

COOKIE = "crosscam"
REQUESTS_AT_ONCE, REQUESTS_PER_SECOND = 2000, 200
LEAST_ROLES = {
    re.compile(r"/+(uploads|exports|alerts(?!/stream$)|_stcore/+upload_file)/"): Role.investigator,
    re.compile(r"/+_stcore/+(metrics|agent|script-health-check)"): Role.admin,
}
"""Every other path needs a viewer. Pages check each action against the role too."""
_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Frame-Options": "SAMEORIGIN",
    "X-Content-Type-Options": "nosniff",
}
_PROXY_HEADERS = (
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
)


class Guard:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app, self._site = app, site
        self._requests = Allowance(REQUESTS_AT_ONCE, REQUESTS_PER_SECOND)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        connection = HTTPConnection(scope)
        identity = await self._identify(connection)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        async def receive_guarded() -> Message:
            """A page's websocket outlives its log-in, so each message is checked."""
            message = await receive()
            is_request = message["type"] == "websocket.receive"
            if is_request and await self._identify(connection) != identity:
                await send({"type": "websocket.close", "code": 1008})
                return {"type": "websocket.disconnect", "code": 1008}
            return message

        if refusal := self._refusal(connection, identity):
            is_socket = scope["type"] == "websocket"
            await (WebSocketClose(1008) if is_socket else refusal)(scope, receive, send_guarded)
            return
        # Pages see only headers. Setting this one replaces any that the client sent.
        scope["identity"] = identity
        MutableHeaders(scope=scope)[IDENTITY_HEADER] = json.dumps(identity and vars(identity))
        await self._app(scope, receive_guarded, send_guarded)

    async def _identify(self, connection: HTTPConnection) -> Identity | None:
        return await run_in_threadpool(credentials.identify, self._site, secret_of(connection))

    def _refusal(self, connection: HTTPConnection, identity: Identity | None) -> Response | None:
        path, is_http = connection.scope["path"], connection.scope["type"] == "http"
        if not _is_same_origin(connection):
            return PlainTextResponse("Crosscam does not answer other web sites.", 403)
        if identity and identity.account is None and not _is_local(connection):
            text = "Until it has accounts, Crosscam serves only the computer that it runs on."
            return PlainTextResponse(text, 403)
        if not self._requests.take(identity.actor if identity else client_of(connection)):
            return PlainTextResponse("Too many requests.", 429, {"Retry-After": "1"})
        if identity is None:
            if is_http and path in (LOG_IN_PATH, HEALTH_PATH):
                return None
            if is_http and "text/html" in connection.headers.get("accept", ""):
                wanted = f"{path}?{connection.scope['query_string'].decode('latin-1')}".rstrip("?")
                return RedirectResponse(f"{LOG_IN_PATH}?next={quote(wanted)}", 303)
            return PlainTextResponse("Log in first.", 401, {"WWW-Authenticate": "Bearer"})
        for pattern, role in LEAST_ROLES.items():
            if pattern.search(path) and not identity.may(role):
                return PlainTextResponse(f"This needs the {role} role.", 403)
        return None


def secret_of(connection: HTTPConnection) -> str | None:
    kind, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if kind.lower() == "bearer" else connection.cookies.get(COOKIE)


def client_of(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else ""


def actor_of(connection: HTTPConnection) -> str:
    identity: Identity = connection.scope["identity"]
    return identity.actor


def _is_same_origin(connection: HTTPConnection) -> bool:
    origin = connection.headers.get("origin")
    return origin is None or origin.partition("://")[2] == connection.headers.get("host")


def _is_local(connection: HTTPConnection) -> bool:
    """The host is checked against DNS rebinding. A proxy makes every client look local."""
    try:
        host = urlsplit(f"//{connection.headers.get('host', '')}").hostname
    except ValueError:
        return False
    is_proxied = any(name in connection.headers for name in _PROXY_HEADERS)
    return is_loopback(client_of(connection)) and is_loopback(host) and not is_proxied
