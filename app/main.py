"""The web app: `streamlit run app/main.py`."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from starlette.middleware import Middleware

from app.api.guard import LoopbackOnly
from app.api.live import live_routes
from app.api.media import media_routes
from app.errors import EXPECTED
from app.pages.shell import show_error, show_page
from app.services import feeds, notifying
from app.services.warm_up import WarmUp
from app.settings import load_settings
from app.worker.supervisor import supervised_worker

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
    routes=[*media_routes(warm_up.site), *live_routes(warm_up.site)],
    middleware=[Middleware(LoopbackOnly)],
    on_script_error=show_error,
)
