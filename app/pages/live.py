"""The Live page: every live camera, with the people in view."""

import streamlit as st

from app.pages.streams import offer_adding
from app.pages.widgets import audited, live_grid, may, notice
from app.roles import Role
from app.services import feed_states
from app.services.site import Site


def show_live(site: Site) -> None:
    st.header("Live")
    if not feed_states.states(site):
        notice("info", "There are no live cameras yet.")
        if may(Role.admin):
            offer_adding(site)
        return
    st.caption(
        "Numbers are people. Click someone to search or watch for them, or a name to enlarge."
    )
    audited(site, "view-live")
    if click := live_grid():
        st.session_state["dialog"] = click.action, [click.id]
