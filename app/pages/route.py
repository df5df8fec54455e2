"""The Route page: where one person went, and putting right who they are."""

import streamlit as st

from app.pages import cards
from app.pages.coverage import show_lanes, show_timeline
from app.pages.widgets import (
    actor,
    audited,
    changing,
    go,
    may,
    notice,
    number_in_link,
    panel,
    showing_errors,
    text,
)
from app.services import decisions, routes
from app.services.floor_plan import plan_html
from app.services.routes import Route
from app.services.site import Site
from app.services.wording import count_of, duration, full_time

PAGE_SIZE = 60
MARGINS = {"Close": None, "± 1 hour": 3600, "± 12 hours": 12 * 3600}


def show_route(site: Site) -> None:
    """The address names a sighting, because a person's number can change with a merge."""
    sighting_id = number_in_link("sighting") or st.session_state.pop("last_route", None)
    if sighting_id is None:
        st.header("Route")
        notice("info", "Press Route on any sighting, or give a person's number.")
        _offer_another(site)
        return
    route = routes.route_of(site, routes.person_of(site, sighting_id))
    st.query_params["sighting"], st.session_state["last_route"] = str(sighting_id), sighting_id
    ids = [seen.sighting_id for seen in route.sightings]
    confirmed = decisions.confirmed_among(site, ids)
    audited(site, "view-route", person=route.person_id, sighting=sighting_id)
    st.header(f"Route of person {route.person_id}")
    _show_summary(route, len(confirmed))
    with st.container():
        _show_whereabouts(site, route, confirmed)
    st.subheader("Sightings")
    _show_sightings(site, route, confirmed, sighting_id)
    with st.container(horizontal=True):
        cards.offer_saving("Save all to a case", ids)
        cards.offer_saving("Save the confirmed to a case", sorted(confirmed))
    if may():
        _offer_corrections(site, route, ids)
    cards.show_decisions(site, decisions.about(site, ids))
    _show_company(site, route)


def _offer_corrections(site: Site, route: Route, ids: list[int]) -> None:
    with st.expander("Merge, split, or open another person"):
        merging, splitting, opening = st.columns(3, gap="large")
        with merging, showing_errors():
            _offer_merge(site, route)
        with splitting:
            moved = st.multiselect("Sightings that show one other person", ids)
            if st.button("Split them off", disabled=not moved):
                with changing():
                    decisions.split(site, route.person_id, moved, actor())
        with opening:
            _offer_another(site)


def _show_summary(route: Route, confirmed: int) -> None:
    cameras = count_of(len({seen.camera for seen in route.sightings}), "camera")
    lines = [f"{count_of(len(route.sightings), 'sighting')} on {cameras}, {confirmed} confirmed."]
    if ends := {seen: seen.end.timestamp() for seen in route.sightings if seen.end}:
        first, last = route.sightings[0], max(ends, key=ends.__getitem__)
        lines.append(f"First seen: {first.camera}, {full_time(first.start)}.")
        lines.append(f"Last seen: {last.camera}, {full_time(last.end)}.")
    text("\n".join(lines))
    with st.container():
        if untimed := len(route.sightings) - len(ends):
            left_out = count_of(untimed, "sighting")
            notice("warning", f"Not on the timeline, for want of a start time: {left_out}.")
        if not route.is_settled:
            notice("info", "This person is still being linked, so more sightings may join them.")


def _show_whereabouts(site: Site, route: Route, confirmed: set[int]) -> None:
    if any(seen.start for seen in route.sightings):
        margin = st.radio("Time shown", MARGINS, horizontal=True, label_visibility="collapsed")
        watched = routes.watched_around(site, route.sightings, MARGINS[margin])
        show_timeline(site, watched, route.sightings, confirmed)
        with st.expander("When each camera has no footage"):
            show_lanes(site, watched)
        if plan := plan_html(site, route.sightings):
            panel(plan, "plan")


def _show_sightings(site: Site, route: Route, confirmed: set[int], anchor: int) -> None:
    pages = range(0, len(route.sightings), PAGE_SIZE)
    skip = 0
    if len(pages) > 1:
        skip = st.selectbox("Show from", pages, format_func=lambda first: str(first + 1), width=160)
    listed = []
    for seen in route.sightings[skip : skip + PAGE_SIZE]:
        is_confirmed, score = seen.sighting_id in confirmed, route.link_scores[seen.sighting_id]
        actions = ["confirm"] * (not is_confirmed) + ["reject"] * (len(route.sightings) > 1)
        remark = "" if score is None else f"Likeness to the others: {score:.2f}"
        listed.append(cards.card(seen, *actions, is_confirmed=is_confirmed, remark=remark))
    if click := cards.show_cards(site, listed, "own"):
        with changing():
            if click.action == "confirm":
                decisions.confirm(site, click.id, actor())
            else:
                decisions.split(site, route.person_id, [click.id], actor())
                if click.id == anchor:  # The page stays with those who are left.
                    others = (seen.sighting_id for seen in route.sightings)
                    st.query_params["sighting"] = str(next(id_ for id_ in others if id_ != anchor))


def _offer_merge(site: Site, route: Route) -> None:
    other = st.number_input("Number of a person who is the same", 1, value=None)
    if other:
        first = routes.route_of(site, other).sightings[0]
        st.html(f'<div class="candidate">{cards.crop_html(first.sighting_id)}</div>')
    if st.button("Merge", disabled=not other) and other:
        with changing():
            decisions.merge(site, route.person_id, other, actor())


def _offer_another(site: Site) -> None:
    person_id = st.number_input("Person to open", 1, value=None, width=260)
    if st.button("Open", disabled=not person_id) and person_id:
        with showing_errors():
            go("route", sighting=routes.route_of(site, person_id).sightings[0].sighting_id)


def _show_company(site: Site, route: Route) -> None:
    st.subheader("Alongside")
    if not (company := routes.alongside(site, route)):
        st.caption("Nobody else was in view at the same time.")
    listed = (
        cards.card(
            other.seen,
            remark=f"Close by for {duration(other.seconds_close)}\n"
            f"In view for {duration(other.seconds_in_view)}",
        )
        for other in company
    )
    cards.show_cards(site, listed, "alongside")
