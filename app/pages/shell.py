"""What surrounds every page: navigation, the state of the models, and errors."""

from functools import partial
from pathlib import Path

import streamlit as st

from app.pages.accounts import show_own_account
from app.pages.admin import show_admin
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
from app.pages.widgets import alert_tray, identity, may, notice, showing_errors, text
from app.roles import Role
from app.services import timeline
from app.services.warm_up import WarmUp

STYLE = Path(__file__).with_name("style.css").read_text() + timeline.STYLE.read_text()
PAGES = {
    "search": (show_search, Role.investigator),
    "live": (show_live, Role.viewer),
    "watches": (show_watches, Role.viewer),
    "people": (show_people, Role.viewer),
    "route": (show_route, Role.viewer),
    "playback": (show_playback, Role.viewer),
    "cases": (show_cases, Role.investigator),
    "cameras": (show_cameras, Role.investigator),
    "footage": (show_footage, Role.investigator),
    "admin": (show_admin, Role.admin),
}


def show_page(warm_up: WarmUp) -> None:
    # Streamlit fetches emoji and Material page icons from other sites, so this one is local.
    st.set_page_config("Crosscam", Path(__file__).with_name("icon.svg"), layout="wide")
    st.html(f"<style>{STYLE}</style>")
    site = warm_up.site
    shown = {name: show for name, (show, role) in PAGES.items() if may(role)}
    shown |= {"account": show_own_account} if identity().account else {}
    pages = st.session_state["navigation"] = {
        name: st.Page(
            partial(show, site), title=name.capitalize(), url_path=name, default=not place
        )
        for place, (name, show) in enumerate(shown.items())
    }
    page = st.navigation(list(pages.values()), position="top")
    if st.session_state.get("page") != page.title:
        st.session_state.update(page=page.title, dialog=None, answer=None, picks=None, audited=None)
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
