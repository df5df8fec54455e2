"""The Playback page: any camera at any time that has footage."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn
from zoneinfo import ZoneInfo

import streamlit as st

from app.addresses import FOOTAGE_PATH
from app.errors import UserError
from app.pages import cards
from app.pages.coverage import show_timeline
from app.pages.widgets import (
    TIME_LIMITS,
    go,
    has_cameras,
    notice,
    number_in_link,
    panel,
    showing_errors,
    text,
)
from app.services import evidence
from app.services.cameras import (
    camera_names,
    footage_at,
    labelled,
    recording_numbered,
    recordings_of,
)
from app.services.site import Site
from app.services.start_times import in_zone
from app.services.watching import watched
from app.services.wording import clock_time, full_time
from storage.schema import Recording
from storage.scope import Scope
from storage.timeline import next_picture
from tracker.clips import LONGEST_SECONDS

STEP = int(LONGEST_SECONDS)


def show_playback(site: Site) -> None:
    st.header("Playback")
    names = camera_names(site)
    if not has_cameras(names):
        return
    if (recording_id := number_in_link("recording")) is None:
        _go_to(*_usual(recordings_of(site, names[0])))
    recording, second = recording_numbered(site, recording_id), number_in_link("second") or 0
    siblings = recordings_of(site, recording.camera.name)
    span: tuple[float, float] = second, second
    with st.container(), showing_errors():
        span = evidence.footage_clip(site, recording.id, second).span
        if recording.is_live and span[0] >= second + 1:
            notice("info", "The video just before this was not kept.")
    second = int(span[0])
    controls, screen = st.columns([1, 2.6], gap="large")
    with controls:
        with st.container(), showing_errors():
            _choose_moment(site, names, siblings, recording, second)
        _offer_steps(siblings, recording, second)
    with screen:
        source = FOOTAGE_PATH.format(recording_id=recording.id, seconds=second)
        player = f'<video class="clip" data-source="{source}" controls autoplay muted></video>'
        panel(player * (span[1] > span[0]), "footage")
        start = recording.time_at(span[0])
        when = full_time(start) if start else f"{clock_time(span[0])}; the start time is unknown"
        text(f"{recording.camera.name}, from {when}")
    show_timeline(site, watched(site, Scope([recording.camera.name])))
    st.subheader("In this clip")
    if not (seen := evidence.seen_during(site, recording.id, span)):
        st.caption("Nobody was detected.")
    cards.show_cards(site, map(cards.card, seen), "in-clip")


def _usual(recordings: Sequence[Recording]) -> tuple[int, float]:
    """Start with a live camera's latest video, or else with the earliest file."""
    live = [(r.id, max(0, r.seconds - STEP)) for r in recordings if r.is_live and r.seconds]
    return live[-1] if live else (recordings[0].id, 0)


def _choose_moment(
    site: Site, names: list[str], siblings: Sequence[Recording], recording: Recording, second: int
) -> None:
    """Each control shows where the clip is, and changing one moves it."""
    here, camera = f"{recording.id}-{second}", recording.camera.name
    moment, zone = recording.time_at(second), ZoneInfo(recording.camera.time_zone)
    chosen = st.selectbox("Camera", names, names.index(camera), key=f"camera{here}")
    if chosen != camera:
        place = _usual(recordings_of(site, chosen))
        with suppress(UserError):  # Stay at the same time, if that camera has it.
            place = footage_at(site, chosen, moment) if moment else place
        _go_to(*place)
    files = labelled(siblings)
    file = st.selectbox(
        "Recording", files, list(files).index(recording.id), files.__getitem__, f"file{here}"
    )
    if file != recording.id:
        _go_to(file, 0)
    # A slider whose end moves, as a live recording's does, would forget each drag.
    if st.session_state.get("slider", (None, 0))[0] != here:
        st.session_state["slider"] = here, math.ceil(recording.seconds) - 1
    if (last := st.session_state["slider"][1]) > 0:
        position = st.slider("Seconds into it", 0, last, min(second, last), key=f"second{here}")
        if position != second:
            _go_to(recording.id, position)
    if any(each.started_at for each in siblings):
        shown = moment and moment.replace(tzinfo=None, second=0, microsecond=0)
        typed = st.datetime_input(f"Time ({zone})", shown, *TIME_LIMITS, step=60, key=f"time{here}")
        if typed and typed != shown:
            _go_to(*footage_at(site, camera, in_zone(typed, zone)))


def _offer_steps(siblings: Sequence[Recording], recording: Recording, second: int) -> None:
    place = [each.id for each in siblings].index(recording.id)
    earlier = [(each.id, max(0, each.seconds - STEP)) for each in siblings[:place]]
    earlier += [(recording.id, max(0, second - STEP))] * (second > 0)
    ahead = next_picture(recording, second + STEP)
    later = [(recording.id, math.ceil(ahead))] * (ahead + 1 < recording.seconds)
    later += [(each.id, 0) for each in siblings[place + 1 :]]
    with st.container(horizontal=True):
        if st.button("Earlier", icon=":material/fast_rewind:", disabled=not earlier):
            _go_to(*earlier[-1])
        if st.button("Later", icon=":material/fast_forward:", disabled=not later):
            _go_to(*later[0])


def _go_to(recording_id: int, seconds: float) -> NoReturn:
    go("playback", recording=recording_id, second=int(seconds))
