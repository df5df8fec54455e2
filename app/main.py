"""The web app: `streamlit run app/main.py`."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from starlette.middleware import Middleware
from streamlit import net_util

from app.api.guard import Guard
from app.api.live import live_routes
from app.api.log_in import log_in_routes
from app.api.media import media_routes
from app.api.monitoring import monitoring_routes
from app.api.rest import rest_routes
from app.api.uploads import upload_routes
from app.errors import EXPECTED
from app.pages.shell import show_error, show_page
from app.services import feeds, notifying
from app.services.warm_up import WarmUp
from app.settings import load_settings
from app.worker.supervisor import supervised_worker

ROUTES = log_in_routes, media_routes, live_routes, upload_routes, monitoring_routes, rest_routes

# On a wildcard address, Streamlit would ask outside servers what this computer's addresses are.
net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]

try:
    warm_up = WarmUp(load_settings())
    # A store, camera or address that cannot be used stops the start, and not just the worker.
    feeds.follow_config(warm_up.site)
    notifying.targets(warm_up.site)
except EXPECTED as error:
    sys.exit(str(error))


@asynccontextmanager
async def lifespan(_app: st.App) -> AsyncIterator[None]:
    warm_up.start()
    with supervised_worker():
        yield


def page() -> None:
    show_page(warm_up)


app = st.App(
    page,
    lifespan=lifespan,
    routes=[route for routes in ROUTES for route in routes(warm_up.site)],
    middleware=[Middleware(Guard, warm_up.site)],
    on_script_error=show_error,
)
