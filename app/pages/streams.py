"""Adding a live camera, and looking after its stream."""

from html import escape
from pathlib import Path

import streamlit as st

from app.pages.widgets import actor, changing, notice, panel, showing_errors, text
from app.roles import Role
from app.services import feeds, intake, outages, previews
from app.services.feed_states import FeedState
from app.services.pictures import data_url, jpeg_url, sized
from app.services.site import Site
from app.services.wording import duration, full_time
from tracker.live.address import Url

TRIAL_SIDE = 640
SMALLEST_MASK = 0.01


def offer_adding(site: Site) -> None:
    added = st.session_state.setdefault("streams_added", 0)
    with st.form(f"stream{added}", border=False, enter_to_submit=False):
        with st.container(horizontal=True):
            name = st.text_input("Name of the camera", width=260)
            # It may hold a password, so it is typed as one.
            typed = st.text_input(
                "Address",
                type="password",
                autocomplete="off",
                placeholder="rtsp://192.168.1.20:554/stream, an http:// MJPEG stream, or a file",
            )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            user = st.text_input("User name", autocomplete="off", width=260)
            password = st.text_input("Password", type="password", autocomplete="off", width=260)
            is_testing = st.form_submit_button("Test")
            is_adding = st.form_submit_button("Add the camera", type="primary")
    if is_testing:
        with showing_errors():
            _show_trial(intake.address(site, typed, user, password))
    if is_adding:
        with changing(f"{name.strip()} is set up, and will start in a moment."):
            feeds.add(site, name, intake.address(site, typed, user, password), actor(Role.admin))
            st.session_state["streams_added"] += 1


def show_stream(site: Site, feed: FeedState) -> None:
    picture, facts = st.columns([1.3, 1], gap="large")
    with facts:
        text(f"{feed.address}\n{feed.describe(site.settings.time_zone)}")
        is_testing = _offer_controls(site, feed)
        if is_testing:
            with showing_errors():
                _show_trial(feeds.address_of(site, feed.name))
        _show_outages(site, feed)
    with picture:
        _offer_masking(site, feed)


def _offer_controls(site: Site, feed: FeedState) -> bool:
    with st.container(horizontal=True):
        is_paused = feed.state == "paused"
        if st.button("Resume" if is_paused else "Pause"):
            with changing():
                feeds.pause(site, feed.name, not is_paused, actor(Role.admin))
        is_testing = st.button("Test the stream")
        with st.popover("Remove"):
            st.caption("What it has recorded stays, until retention deletes it.")
            if st.button("Remove the stream", type="primary"):
                with changing(f"{feed.name} is no longer live."):
                    feeds.remove(site, feed.name, actor(Role.admin))
    return is_testing


def _show_trial(address: Url | Path) -> None:
    with st.spinner("Connecting"):
        frame, facts = feeds.try_out(address)
    notice("info", f"It works: {facts}.")
    source = data_url(sized(frame.pixels(), TRIAL_SIDE))
    st.html(
        f'<img class="still" style="max-width:{TRIAL_SIDE}px" alt="Its picture" src="{source}">'
    )


def _offer_masking(site: Site, feed: FeedState) -> None:
    """Two clicks give a mask's opposite corners."""
    key = f"corner{feed.camera_id}"
    corner, drawn = st.session_state.get(key), ""
    for left, top, right, bottom in feed.masks:
        inset = " ".join(f"{100 * share:.2f}%" for share in (top, 1 - right, 1 - bottom, left))
        drawn += f'<div class="mask" style="inset:{inset}"></div>'
    if corner:
        drawn += f'<div class="corner" style="left:{corner[0]:.2%};top:{corner[1]:.2%}"></div>'
    if preview := previews.read(site, feed.camera_id):
        st.caption(
            "To ignore an area, such as a poster or a road, click two opposite corners of it."
        )
        image = f'<img class="still" alt="Its latest picture" src="{jpeg_url(preview.jpeg)}">'
        click = panel(f'<div class="masking" data-action="corner">{image}{drawn}</div>', "masking")
        if click:
            point = [round(min(max(share, 0), 1), 4) for share in (click.x, click.y)]
            st.session_state[key] = None if corner else point
            with changing():
                if corner:
                    (left, right), (top, bottom) = map(sorted, zip(corner, point, strict=True))
                    if min(right - left, bottom - top) >= SMALLEST_MASK:
                        masks = [*feed.masks, [left, top, right, bottom]]
                        feeds.set_masks(site, feed.name, masks, actor(Role.admin))
    else:
        st.caption("Areas can be masked once the camera has sent a picture.")
    if feed.masks and st.button("Remove the last mask"):
        with changing():
            feeds.set_masks(site, feed.name, feed.masks[:-1], actor(Role.admin))


def _show_outages(site: Site, feed: FeedState) -> None:
    rows = "".join(
        f"<tr><td>{full_time(outage.started_at.astimezone(site.settings.time_zone))}</td><td>"
        + (
            duration((outage.ended_at - outage.started_at).total_seconds())
            if outage.ended_at
            else "now"
        )
        + f"</td><td>{escape(outage.cause)}</td></tr>"
        for outage in outages.latest(site, feed.camera_id)
    )
    if rows:
        st.html(f'<h4>Latest outages</h4><table class="facts">{rows}</table>')
