"""Correcting one camera's times, on the Cameras page."""

from collections.abc import Sequence
from html import escape
from zoneinfo import ZoneInfo, available_timezones

import streamlit as st

from app.pages.widgets import actor, audited, changing, notice, showing_errors, text
from app.services import cameras, clocks, evidence
from app.services.pictures import data_url
from app.services.site import Site
from app.services.start_times import describe_start, read_time
from app.services.wording import duration, full_time
from storage.schema import Camera, Recording

ZONES = sorted(available_timezones())
DONE = "The times are corrected, and links between people follow them."


def show_clock(site: Site, camera: Camera, others: Sequence[Camera]) -> None:
    recordings = {
        each.id: each for each in cameras.recordings_of(site, camera.name) if not each.is_live
    }
    if not recordings:
        notice("info", "This camera has no imported files. Live video is timed by this computer.")
        return
    picture, forms = st.columns([1.3, 1], gap="large")
    with picture:
        names = cameras.labelled([*recordings.values()])
        recording = recordings[st.selectbox("Recording", names, format_func=names.__getitem__)]
        seconds = _choose_frame(site, recording)
    with forms:
        text(
            f"This frame: {full_time(recording.time_at(seconds))}\n"
            f"Start by the camera's clock: {describe_start(recording)}\n"
            f"Clock offset: {camera.clock_offset_seconds:+.12g} s. "
            f"Length: {duration(recording.seconds * recording.time_scale)}"
        )
        _offer_true_time(site, recording, seconds)
        with st.expander("Time zone and offset"):
            _offer_zone_and_offset(site, camera)
        with st.expander("Frame rate"):
            _offer_frame_rate(site, recording)
        with st.expander("Move this recording"), st.form("move", border=False):
            name = st.selectbox("To the camera", [other.name for other in others])
            if st.form_submit_button("Move it", disabled=not others):
                with changing(DONE):
                    clocks.move_recording(site, recording.id, name, actor())
    _show_corrections(site, camera)


def _choose_frame(site: Site, recording: Recording) -> float:
    last = max(0.0, recording.seconds - 1)
    seconds = st.number_input("Seconds into it", 0.0, last, step=1.0, key=f"frame{recording.id}")
    with showing_errors():
        seconds, pixels = evidence.still(site, recording.id, seconds)
        audited(site, "view-frame", recording=recording.id, seconds=seconds)
        st.html(f'<img class="still" alt="The chosen frame" src="{data_url(pixels)}">')
    return seconds


def _offer_true_time(site: Site, recording: Recording, seconds: float) -> None:
    shown = recording.time_at(seconds)
    with st.form(f"truth{recording.id}"):
        typed = st.text_input(
            f"This frame is really ({recording.camera.time_zone})",
            placeholder=f"{shown:%F %T}, or only the time" if shown else "2026-01-31 14:05:12",
        )
        label = "Shift all of this camera's recordings alike"
        whole_camera = bool(shown) and st.checkbox(label, True)
        if st.form_submit_button("Correct the time", type="primary"):
            with changing(DONE):
                truth = read_time(typed, shown)
                clocks.set_true_time(
                    site, recording.id, seconds, truth, whole_camera=whole_camera, actor=actor()
                )


def _offer_zone_and_offset(site: Site, camera: Camera) -> None:
    with st.form(f"zone{camera.id}{camera.time_zone}{camera.clock_offset_seconds}", border=False):
        zones = sorted({*ZONES, camera.time_zone})
        zone = st.selectbox("Zone of the camera's clock", zones, zones.index(camera.time_zone))
        offset = st.number_input(
            "Seconds to add to its clock",
            value=camera.clock_offset_seconds,
            step=1.0,
            format="%.3f",
        )
        if st.form_submit_button("Apply"):
            with changing(DONE):
                if offset != camera.clock_offset_seconds:
                    clocks.set_offset(site, camera.name, offset, actor())
                if zone != camera.time_zone:
                    clocks.set_time_zone(site, camera.name, ZoneInfo(zone), actor())


def _offer_frame_rate(site: Site, recording: Recording) -> None:
    if (stated := clocks.stated_rate(recording)) is None:
        st.caption("This can be corrected once the recording is indexed.")
        return
    with st.form(f"rate{recording.id}", border=False):
        label = f"True frames a second. The file states {stated:.4g}"
        rate = st.number_input(label, value=stated / recording.time_scale, step=1.0, format="%.3f")
        whole_camera = st.checkbox("For all of this camera's recordings")
        if st.form_submit_button("Correct the rate"):
            with changing(DONE):
                clocks.set_frame_rate(
                    site, recording.id, rate, whole_camera=whole_camera, actor=actor()
                )


def _show_corrections(site: Site, camera: Camera) -> None:
    rows = "".join(
        f"<tr><td>{escape(made.description)}</td><td>{escape(made.actor)}</td>"
        f"<td>{full_time(made.created_at.astimezone(site.settings.time_zone))}</td></tr>"
        for made in clocks.corrections_of(site, camera.id)
    )
    if rows:
        st.html(f'<h4>Corrections</h4><table class="facts">{rows}</table>')
