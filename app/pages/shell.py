"""What surrounds every page: navigation, the state of the models, and errors."""

from functools import partial
from pathlib import Path

import streamlit as st

from app.pages.cameras import show_cameras
from app.pages.cases import show_cases
from app.pages.dialogs import show_dialog
from app.pages.footage import show_footage
from app.pages.live import show_live
from app.pages.people import show_people
from app.pages.playback import show_playback
from app.pages.route import show_route
from app.pages.search import show_search
from app.pages.watches import show_watches
from app.pages.widgets import alert_tray, notice, showing_errors, text
from app.services import timeline
from app.services.warm_up import WarmUp

STYLE = Path(__file__).with_name("style.css").read_text() + timeline.STYLE.read_text()
PAGES = {
    "search": show_search,
    "live": show_live,
    "watches": show_watches,
    "people": show_people,
    "route": show_route,
    "playback": show_playback,
    "cases": show_cases,
    "cameras": show_cameras,
    "footage": show_footage,
}


def show_page(warm_up: WarmUp) -> None:
    # Streamlit fetches emoji and Material page icons from other sites, so this one is local.
    st.set_page_config("Crosscam", Path(__file__).with_name("icon.svg"), layout="wide")
    st.html(f"<style>{STYLE}</style>")
    site = warm_up.site
    pages = st.session_state["navigation"] = {
        name: st.Page(
            partial(show, site), title=name.capitalize(), url_path=name, default=name == "search"
        )
        for name, show in PAGES.items()
    }
    page = st.navigation(list(pages.values()), position="top")
    if st.session_state.get("page") != page.title:
        st.session_state.update(page=page.title, dialog=None, answer=None, picks=None)
    with st.container():
        alert_tray()
        is_busy = warm_up.activity is not None
        st.fragment(_show_models, run_every=1 if is_busy else None)(warm_up, is_busy)
        if outcome := st.session_state.pop("outcome", None):
            kind, words = outcome
            text(words, f"notice outcome {kind}")
    with showing_errors():
        page.run()
    show_dialog(site)


def show_error(error: Exception) -> bool:
    """Replace the stack trace, which Streamlit still writes to the server's log."""
    notice("error", f"Something went wrong: {error}")
    return True


def _show_models(warm_up: WarmUp, was_busy: bool) -> None:
    if activity := warm_up.activity:
        notice("info", f"{activity} You can add footage meanwhile.")
    elif was_busy:
        st.rerun()
    elif warm_up.problem:
        notice("error", warm_up.problem)
        if st.button("Try again"):
            warm_up.start()
            st.rerun()
    if warm_up.site.detector_notice:
        notice("warning", warm_up.site.detector_notice)
