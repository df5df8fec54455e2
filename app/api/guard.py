"""There are no accounts, so only this computer's own browser may be served."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from app.addresses import is_loopback


class LoopbackOnly:
    """Refuses other machines, and other web sites that are open in the operator's browser."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Cross-Origin-Resource-Policy"] = "same-origin"
                headers["X-Frame-Options"] = "SAMEORIGIN"
            await send(message)

        if scope["type"] == "lifespan" or _is_local(scope):
            await self._app(scope, receive, send_guarded)
        elif scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        else:
            refusal = PlainTextResponse("Crosscam serves only the computer that it runs on.", 403)
            await refusal(scope, receive, send)


def _is_local(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    host, origin = headers.get("host", ""), headers.get("origin")
    try:
        return (
            is_loopback((scope.get("client") or [None])[0])
            and is_loopback(urlsplit(f"//{host}").hostname)
            and (origin is None or urlsplit(origin).netloc == host)
        )
    except ValueError:
        return False
