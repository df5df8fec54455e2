"""One card per sighting, each with its clip."""

from html import escape

import streamlit as st

from app.addresses import CLIP_PATH, CROP_PATH
from app.errors import UserError
from app.pages.widgets import notice
from app.services import evidence
from app.services.footage import Coverage, count_of
from app.services.search import Match, caution
from app.services.site import Site
from storage.scope import Scope

CARD_WIDTH = 186


def show_results(
    site: Site, matches: list[Match], held: Coverage, scope: Scope, *, has_more: bool
) -> None:
    if waiting := held.describe_waiting():
        notice("warning", f"These results may be incomplete. {waiting}")
        st.button("Search again", on_click=st.session_state.pop, args=("answer", None))
    if not matches:
        wider = "" if scope == Scope() else "widen the camera and time filters, "
        notice("info", f"No match. You can {wider}try another photo, or show weak matches too.")
    else:
        done = "" if waiting else " No footage is waiting to be indexed."
        cameras = count_of(len({match.camera for match in matches}), "camera")
        found = f"{count_of(len(matches), 'sighting')} on {cameras}, best match first."
        st.caption(f"{f'The best {len(matches)} sightings.' if has_more else found}{done}")
    if doubt := caution(matches):
        notice("info", doubt)
    if (scope.after or scope.before) and any(match.start is None for match in matches):
        notice("info", "The time filter cannot apply to recordings whose start is unknown.")
    with st.container(horizontal=True):
        for match in matches:
            with st.container(border=True, width=CARD_WIDTH, key=f"sighting-{match.sighting_id}"):
                crop = CROP_PATH.format(sighting_id=match.sighting_id)
                st.html(f'<img class="crop" alt="The person seen" src="{crop}">{_caption(match)}')
                st.button(
                    "Play clip",
                    f"play{match.sighting_id}",
                    icon=":material/play_arrow:",
                    width="stretch",
                    on_click=st.session_state.update,
                    args=({"playing": match.sighting_id},),
                )
    # A click lasts for one run only, so any other rerun would close the clip.
    for match in matches:
        if match.sighting_id == st.session_state.get("playing"):
            _play(site, match)


def _stop_playing() -> None:
    st.session_state["playing"] = None


@st.dialog("Clip", width="large", on_dismiss=_stop_playing)
def _play(site: Site, match: Match) -> None:
    try:
        with st.spinner("Cutting the clip"):
            evidence.clip(site, match.sighting_id)
    except UserError as error:
        notice("error", str(error))
        return
    source = CLIP_PATH.format(sighting_id=match.sighting_id)
    st.html(f'<video class="clip" src="{source}" controls autoplay muted></video>{_caption(match)}')


def _caption(match: Match) -> str:
    camera, day, times = map(escape, (match.camera, *match.describe_time()))
    strength = f"{match.strength.capitalize()} match · {match.score:.2f}"
    return (
        f'<div class="sighting"><div class="camera" title="{camera}">{camera}</div>'
        f'<div class="when">{day}</div><div class="when" title="{times}">{times}</div>'
        f'<span class="strength {match.strength}">{strength}</span></div>'
    )
