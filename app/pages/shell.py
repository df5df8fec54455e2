"""What surrounds every page: navigation, the state of the models, and errors."""

from pathlib import Path

import streamlit as st

from app.errors import EXPECTED
from app.pages.footage import show_footage
from app.pages.search import show_search
from app.pages.widgets import notice
from app.services.warm_up import WarmUp

STYLE = Path(__file__).with_name("style.css")


def show_page(warm_up: WarmUp) -> None:
    # Streamlit fetches emoji and Material page icons from other sites, so this one is local.
    st.set_page_config("Crosscam", Path(__file__).with_name("icon.svg"), layout="wide")
    st.html(STYLE)
    site = warm_up.site
    footage = st.Page(lambda: show_footage(site), title="Footage", url_path="footage")
    search = st.Page(lambda: show_search(site, footage), title="Search", default=True)
    page = st.navigation([search, footage], position="top")
    with st.container():
        is_busy = warm_up.activity is not None
        st.fragment(_show_models, run_every=1 if is_busy else None)(warm_up, is_busy)
    try:
        page.run()
    except EXPECTED as error:
        notice("error", str(error))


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
