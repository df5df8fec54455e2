"""The API behind its guard, in this process. No worker runs, so no camera is ever contacted."""

from functools import cache

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.testclient import TestClient

from app.api.guard import Guard
from app.api.media import media_routes
from app.api.monitoring import monitoring_routes
from app.api.rest import rest_routes
from app.roles import Role
from app.services import accounts, credentials


def guarded_app(site):
    routes = [r for make in (media_routes, monitoring_routes, rest_routes) for r in make(site)]
    return Starlette(routes=routes, middleware=[Middleware(Guard, site)])


def add_accounts(site):
    for role in reversed(Role):
        accounts.add(site, role, "long enough to pass", role, "test")


def bearer(site, role, name="test"):
    return {"Authorization": f"Bearer {credentials.add_token(site, role, name, 1, 'test')}"}


def clients_of(site):
    """Give a function from a role, or None, to a client that has it."""
    app = guarded_app(site)
    add_accounts(site)
    return cache(lambda role: TestClient(app, headers=bearer(site, role) if role else {}))
