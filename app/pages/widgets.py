"""Pieces that pages share. Users' text goes through HTML escaping, never through Markdown."""

import json
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from html import escape
from pathlib import Path
from typing import Literal, NoReturn

import streamlit as st

from app import addresses
from app.errors import EXPECTED, UserError
from app.roles import Identity, Role
from app.services import audit
from app.services.site import Site
from app.services.start_times import EARLIEST_YEAR, LATEST_YEAR, in_zone
from storage.scope import Scope

TIME_LIMITS = datetime(EARLIEST_YEAR, 1, 1), datetime(LATEST_YEAR, 12, 31)
_PATHS = {
    "clipPath": addresses.CLIP_PATH,
    "livePath": addresses.LIVE_PATH,
    "alertsPath": addresses.ALERTS_PATH,
    "handlingPath": addresses.HANDLING_PATH,
}


@dataclass(frozen=True)
class Click:
    action: str
    id: int
    x: float
    y: float
    """As shares of the clicked element."""


def identity() -> Identity:
    return Identity(**json.loads(st.context.headers[addresses.IDENTITY_HEADER]))


def may(needed: Role = Role.investigator) -> bool:
    return identity().may(needed)


def actor(needed: Role = Role.investigator) -> str:
    """Each search and change takes its actor from here, so none can skip the check of the role."""
    if not may(needed):
        raise UserError(f"This needs the {needed} role.")
    return identity().actor


def audited(site: Site, action: str, **details: object) -> None:
    """Record what a page shows, but not again each time that it is drawn."""
    if st.session_state.get("audited") != (look := (action, details)):
        audit.record(site, actor(Role.viewer), action, **details)
        st.session_state["audited"] = look


def notice(kind: Literal["info", "warning", "error"], text: str) -> None:
    role = "alert" if kind == "error" else "status"
    st.html(f'<div class="notice {kind}" role="{role}">{escape(text)}</div>')


def text(words: str, kind: str = "plain") -> None:
    st.html(f'<div class="{kind}">{escape(words)}</div>')


def panel(html: str, key: str) -> Click | None:
    """Show HTML whose `data-action` elements can be clicked: far quicker than many widgets."""
    return _component("panel", key, html=html)


def live_grid() -> Click | None:
    return _component("grid", "grid")


def video_uploader(batch: str) -> None:
    _component("uploader", "uploader", path=addresses.UPLOAD_PATH.format(batch=batch))


def alert_tray() -> None:
    _component("tray", "tray-mount", root="tray-mount", mayHandle=may())


def _component(name: str, key: str, root: str = "", **data: object) -> Click | None:
    mount = st.components.v2.component(
        name, html=f'<div class="{root or name}"></div>', js=_script(name), isolate_styles=False
    )
    clicked = mount(key=key, data=_PATHS | data, on_click_change=lambda: None).get("click")
    return Click(**clicked) if clicked else None


@cache
def _script(name: str) -> str:
    files = (Path(__file__).with_name(f"{part}.js") for part in (name, "elements", "player"))
    return "\n".join(file.read_text("utf-8") for file in files)


@contextmanager
def showing_errors() -> Iterator[None]:
    """Say why something cannot be done, and go on with the rest of the page."""
    try:
        yield
    except EXPECTED as error:
        notice("error", str(error))


@contextmanager
def changing(done: str | None = None) -> Iterator[None]:
    """Make a change, and draw the page afresh with word of how it went."""
    try:
        yield
        st.session_state["outcome"] = done and ("info", done)
    except EXPECTED as error:
        st.session_state["outcome"] = "error", str(error)
    st.rerun()


def go(page: str, **parameters: object) -> NoReturn:
    query = {name: str(value) for name, value in parameters.items()}
    st.switch_page(st.session_state["navigation"][page], query_params=query)


def number_in_link(name: str) -> int | None:
    if (value := st.query_params.get(name)) is None:
        return None
    if not (value.isdecimal() and len(value) < 20):
        raise UserError(f"This link is damaged: {value[:40]} is not the number of a {name}.")
    return int(value)


def has_cameras(cameras: Sized) -> bool:
    if not cameras:
        notice("info", "There is no footage yet. Add recordings or a live camera, then come back.")
    if not cameras and may():
        pages = st.session_state["navigation"]
        st.page_link(pages["footage"], label="Add footage", icon=":material/add:")
        st.page_link(pages["live"], label="Add a live camera", icon=":material/videocam:")
    return bool(cameras)


def choose_scope(site: Site, cameras: list[str], keys: tuple[str, str, str]) -> Scope:
    """Keep the choices in the page's address. Pages that shared keys would share choices too."""
    zone = site.settings.time_zone
    chosen = st.multiselect(
        "Cameras", cameras, placeholder="All cameras", key=keys[0], bind="query-params"
    )
    after, before = (
        st.datetime_input(
            f"{label} ({zone})", None, *TIME_LIMITS, step=60, key=key, bind="query-params"
        )
        for label, key in (("From", keys[1]), ("To", keys[2]))
    )
    return Scope(tuple(chosen), after and in_zone(after, zone), before and in_zone(before, zone))
