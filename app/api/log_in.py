"""The log-in form, which is the only page that needs no credentials."""

import re
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import parse_qsl

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from app.addresses import LOG_IN_PATH, LOG_OUT_PATH
from app.api.guard import COOKIE, actor_of, client_of, secret_of
from app.api.limits import Allowance
from app.services import accounts, credentials
from app.services.site import Site

LONGEST_FORM_BYTES = 8192
HASHES_AT_ONCE = 2
"""Each takes 64 MB."""
_FORM = Template(Path(__file__).with_name("log_in.html").read_text("utf-8"))
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'"


def log_in_routes(site: Site) -> list[Route]:
    # The widest limit is loose, since strangers could use it to keep an account's owner out.
    by_both, by_client, by_name = (
        Allowance(5, 1 / 60),
        Allowance(30, 1 / 20),
        Allowance(100, 1 / 10),
    )
    hashing = anyio.CapacityLimiter(HASHES_AT_ONCE)

    async def log_in(request: Request) -> Response:
        wanted = request.query_params.get("next", "")
        onwards = RedirectResponse(wanted if _OWN_PATH.fullmatch(wanted) else "/", 303)
        identity = request.scope["identity"]
        if identity and (identity.account is None or request.method != "POST"):
            return onwards
        if request.method != "POST":
            return _form("", 200)
        body = b""
        async for part in request.stream():
            if len(body := body + part) > LONGEST_FORM_BYTES:
                return PlainTextResponse("This form is too large.", 413)
        fields, client = dict(parse_qsl(body.decode(errors="replace"))), client_of(request)
        name = accounts.plain_name(fields.get("name", ""))[: accounts.LONGEST_NAME + 1]
        limits = (by_both, (name, client)), (by_client, client), (by_name, name)
        if not all(allowance.take(key) for allowance, key in limits):
            return _form("Too many attempts. Wait a minute.", 429)
        secret = await anyio.to_thread.run_sync(
            credentials.log_in, site, name, fields.get("password", ""), client, limiter=hashing
        )
        if secret is None:
            return _form("The name or password is wrong.", 401)
        for allowance, key in limits:
            allowance.give_back(key)
        onwards.set_cookie(COOKIE, secret, httponly=True, secure=request.scope["scheme"] == "https")
        return onwards

    async def log_out(request: Request) -> Response:
        await run_in_threadpool(
            credentials.log_out, site, secret_of(request) or "", actor_of(request)
        )
        (response := RedirectResponse(LOG_IN_PATH, 303)).delete_cookie(COOKIE)
        return response

    return [
        Route(LOG_IN_PATH, log_in, methods=["GET", "POST"]),
        Route(LOG_OUT_PATH, log_out, methods=["POST"]),
    ]


def _form(problem: str, status: int) -> Response:
    headers = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-store"}
    return HTMLResponse(_FORM.substitute(problem=escape(problem)), status, headers)
