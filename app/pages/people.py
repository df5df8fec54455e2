"""The People page: who passed a camera, for when there is no photo."""

import streamlit as st

from app.pages import cards
from app.pages.coverage import show_coverage
from app.pages.widgets import audited, choose_scope, has_cameras, notice
from app.services.cameras import camera_names
from app.services.decisions import confirmed_among
from app.services.listing import browsed
from app.services.sightings import browse
from app.services.site import Site
from app.services.watching import watched
from reid.colours import Colour

PAGE_SIZE = 36


def show_people(site: Site) -> None:
    st.header("People")
    cameras = camera_names(site)
    if not has_cameras(cameras):
        return
    with st.container(horizontal=True, key="filters"):
        scope = choose_scope(site, cameras, ("camera", "from", "to"))
        upper, lower = _choose_colours("Upper", "upper"), _choose_colours("Lower", "lower")
    question, skip = st.session_state.get("browsing", (None, 0))
    skip = skip if question == (question := (scope, upper, lower)) else 0
    audited(site, "browse", **browsed(scope, upper, lower))
    found = browse(site, scope, upper, lower, skip=skip, count=PAGE_SIZE + 1)
    shown = found[:PAGE_SIZE]
    show_coverage(site, watched(site, scope))
    with st.container():
        if shown:
            order = "earliest" if scope.after else "latest"
            colours = " Colours are estimates, and never hide monochrome footage." * bool(
                upper | lower
            )
            st.caption(
                f"Sightings {skip + 1:,} to {skip + len(shown):,}, the {order} first.{colours}"
            )
        else:
            notice("info", "Nobody like this was seen. Try a wider time range, or fewer colours.")
    confirmed = confirmed_among(site, [seen.sighting_id for seen in shown])
    listed = (cards.card(seen, is_confirmed=seen.sighting_id in confirmed) for seen in shown)
    cards.show_cards(site, listed, "browsed")
    with st.container(horizontal=True):
        for label, step, exists in (("Previous", -1, skip > 0), ("Next", 1, found != shown)):
            if exists and st.button(label):
                st.session_state["browsing"] = question, skip + step * PAGE_SIZE
                st.rerun()


def _choose_colours(part: str, key: str) -> Colour:
    names = st.multiselect(
        f"{part} clothing",
        Colour.__members__,
        placeholder="Any colour",
        key=key,
        bind="query-params",
    )
    return Colour(sum(Colour[name] for name in names))
