"""The Cameras page: each camera's name, stream, clock, place, and distance from the others."""

from collections.abc import Sequence
from functools import partial
from html import escape

import streamlit as st

from app.pages.clocks import show_clock
from app.pages.photos import MAX_PHOTO_MEGABYTES
from app.pages.streams import offer_adding, show_stream
from app.pages.widgets import actor, changing, may, notice, panel
from app.roles import Role
from app.services import cameras, feed_states, floor_plan
from app.services.site import Site
from app.services.wording import duration
from reid.photos import read_photo
from storage.schema import Camera


def show_cameras(site: Site) -> None:
    st.header("Cameras")
    by_id = {camera.id: camera for camera in cameras.all_cameras(site)}
    added = st.session_state.get("streams_added", 0)
    if may(Role.admin):
        with st.expander(
            "Add a live camera, or change one's address", not by_id, key=f"adding{added}"
        ):
            offer_adding(site)
    if not by_id:
        notice("info", "There are no cameras yet.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = st.selectbox(
            "Camera", by_id, format_func=lambda id_: by_id[id_].name, key="configured", width=360
        )
        camera = by_id[chosen]
        with st.popover("Rename"), st.form(f"name{camera.id}", border=False):
            name = st.text_input("New name", camera.name)
            if st.form_submit_button("Rename the camera"):
                with changing():
                    cameras.rename(site, camera.id, name, actor())
    others = [other for other in by_id.values() if other is not camera]
    parts = {
        "Clock": partial(show_clock, site, camera, others),
        "Floor plan": partial(_show_plan, site, camera),
        "Travel times": partial(_show_travel_times, site, camera, others),
    }
    for feed in feed_states.states(site):
        if feed.camera_id == camera.id and may(Role.admin):
            parts = {"Live stream": partial(show_stream, site, feed)} | parts
    tabs = st.tabs(list(parts), key=f"part{len(parts)}", on_change="rerun")
    for tab, show in zip(tabs, parts.values(), strict=True):
        if tab.open:
            with tab:
                show()


def _show_plan(site: Site, camera: Camera) -> None:
    drawing, side = st.columns([2.6, 1], gap="large")
    key = f"plan{st.session_state.setdefault('plans', 0)}"
    upload = side.file_uploader(
        "A picture of the floor plan", key=key, max_upload_size=MAX_PHOTO_MEGABYTES
    )
    if upload:
        st.session_state["plans"] += 1
        with changing():
            floor_plan.save_plan(site, read_photo(upload, upload.name), actor())
    with drawing:
        if not (html := floor_plan.plan_html(site)):
            st.caption("Upload a floor plan and place the cameras, and routes are drawn on it.")
            return
        st.caption("Click where the camera chosen above looks.")
        if click := panel(html, "placing"):
            with changing():
                floor_plan.place_camera(site, camera.id, click.x, click.y, actor())


def _show_travel_times(site: Site, camera: Camera, others: Sequence[Camera]) -> None:
    st.caption(
        "The least time that someone running needs from this camera's view to another's. Quicker "
        "moves are not linked. Leave it at zero where the views overlap."
    )
    names, times = {other.id: other.name for other in others}, cameras.travel_times(site, camera.id)
    with (
        st.form("travel", border=False),
        st.container(horizontal=True, vertical_alignment="bottom"),
    ):
        other = st.selectbox("To camera", names, format_func=names.__getitem__, width=300)
        seconds = st.number_input("Seconds", 0, cameras.LONGEST_TRAVEL_SECONDS, width=160)
        if st.form_submit_button("Set the travel time", disabled=not others):
            with changing():
                cameras.set_travel_time(site, camera.id, other, seconds, actor())
    rows = (
        f"<tr><th>{escape(names[id_])}</th><td>{duration(s)}</td></tr>" for id_, s in times.items()
    )
    st.html(f'<table class="facts">{"".join(rows)}</table>')
