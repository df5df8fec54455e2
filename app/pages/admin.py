"""The Admin page: the audit log, accounts, and erasing a person."""

from html import escape

import streamlit as st

from app.pages import cards
from app.pages.accounts import show_accounts
from app.pages.widgets import actor, changing, notice, showing_errors, text
from app.roles import Role
from app.services import audit, erasing
from app.services.deleting import waiting_files
from app.services.site import Site
from app.services.wording import full_time

PAGE_SIZE, CROPS_SHOWN, LONGEST_DETAILS = 100, 200, 300


def show_admin(site: Site) -> None:
    actor(Role.admin)
    st.header("Admin")
    parts = {"Audit log": _show_audit, "Accounts": show_accounts, "Erase a person": _offer_erasing}
    tabs = st.tabs(list(parts), key="admin", on_change="rerun")
    for tab, show in zip(tabs, parts.values(), strict=True):
        if tab.open:
            with tab:
                show(site)


def _show_audit(site: Site) -> None:
    with st.container(horizontal=True):
        who, what = st.text_input("Who", width=260), st.text_input("What", width=260)
    question, before = st.session_state.get("auditing", (None, None))
    before = before if question == (who, what) else None
    events = audit.events(site, actor=who, action=what, before=before, limit=PAGE_SIZE)
    rows = "".join(
        f"<tr><td>{full_time(event.created_at.astimezone(site.settings.time_zone))}</td>"
        f"<th>{escape(event.actor)}</th><th>{escape(event.action)}</th>"
        f"<td>{escape(audit.describe(event)[:LONGEST_DETAILS])}</td></tr>"
        for event in events
    )
    st.html(f'<table class="facts log">{rows or "<tr><td>Nothing like this.</td></tr>"}</table>')
    steps = {"Newest": None} if before else {}
    with st.container(horizontal=True):
        for label, start in (
            steps | ({"Older": events[-1].id} if len(events) == PAGE_SIZE else {})
        ).items():
            if st.button(label):
                st.session_state["auditing"] = (who, what), start
                st.rerun()


def _offer_erasing(site: Site) -> None:
    st.caption("Search for the person first, and confirm their sightings, so that all are linked.")
    shown: erasing.Erasure | None = st.session_state.pop("erasure", None)
    key = f"erased{st.session_state.setdefault('erasures', 0)}"
    if not (
        person_id := st.number_input("Number of the person", 1, value=None, width=260, key=key)
    ):
        if last := st.session_state.get("erased"):
            notice("info", last)
        return
    with showing_errors():
        planned = st.session_state["erasure"] = erasing.plan(site, person_id)
        crops = (cards.crop_html(seen.sighting_id) for seen in planned.sightings[:CROPS_SHOWN])
        st.html(f'<div class="strip">{"".join(crops)}</div>')
        text(f"This erases {planned.describe()}")
        notice("warning", "\n".join(planned.kept))
        is_sure = st.checkbox(
            "I have checked the pictures. This cannot be undone.", key=f"sure{person_id}"
        )
        if (
            st.button("Erase", type="primary", disabled=not is_sure)
            and shown
            and shown.person_id == person_id
        ):
            with changing():
                erasing.erase(site, shown, actor(Role.admin))
                lines = f"Erased {shown.describe()}", *waiting_files(site), *shown.kept
                st.session_state["erased"] = "\n".join(lines)
                st.session_state["erasures"] += 1
