"""What a card opens."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from app.errors import UserError
from app.pages.cards import caption, crop_html, handled
from app.pages.watches import offer_watching
from app.pages.widgets import Click, actor, go, may, notice, showing_errors
from app.services import cases, evidence, watches
from app.services.pictures import data_url, sized
from app.services.sightings import Seen, look_up
from app.services.site import Site
from app.services.wording import count_of

COMPARED_HEIGHT = 384


def show_dialog(site: Site) -> None:
    """Open it once only: word of a dismissal can be lost, and it would then open again."""
    match st.session_state.pop("dialog", None):
        case "pick", [sighting_id] if not may():
            go("route", sighting=sighting_id)
        case _ if not may():
            pass
        case "compare", [sighting_id]:
            _compare(site, sighting_id)
        case "save", sighting_ids:
            _save(site, sighting_ids)
        case "pick", [sighting_id]:
            _pick(site, sighting_id)
        case "watch", [sighting_id]:
            _watch(partial(watches.from_person, site, sighting_id))
        case "watch-search", [search_id, photo]:
            _watch(partial(watches.from_search, site, search_id, photo))
        case "note", [case_id, sighting_id, note]:
            _edit_note(site, case_id, sighting_id, note)


def _seen(site: Site, sighting_id: int) -> Seen:
    if not (found := look_up(site, [sighting_id])):
        raise UserError(f"There is no sighting {sighting_id}.")
    return found[0]


@st.dialog("Compare", width="medium")
def _compare(site: Site, sighting_id: int) -> None:
    with showing_errors():
        sought = st.session_state.get("sought")
        if isinstance(sought, int):
            sought = evidence.best_view(site, sought)
        crops = {
            "Searched for": sought,
            "Candidate": evidence.best_view(site, sighting_id),
        }
        figures = []
        with st.spinner("Working out what the model looks at"):
            for title, crop in crops.items():
                if crop is not None:
                    shown = sized(crop, COMPARED_HEIGHT)
                    pair = (data_url(shown), data_url(evidence.heat_map(site, shown)))
                    images = "".join(f'<img alt="{title}" src="{source}">' for source in pair)
                    figures.append(f"<figure><figcaption>{title}</figcaption>{images}</figure>")
        st.html(f'<div class="compare">{"".join(figures)}</div>{caption(_seen(site, sighting_id))}')
        st.caption(
            "Red shows what the model weighs most. Distrust a match that rests on the background "
            "or on someone else."
        )
        if sought is None:
            notice("info", "Photos are not kept, so the one searched for cannot be shown.")


@st.dialog("This person")
def _pick(site: Site, sighting_id: int) -> None:
    with showing_errors():
        st.html(f"{crop_html(sighting_id)}{caption(_seen(site, sighting_id))}")
        with st.container(horizontal=True):
            for action, label in (("search", "Search"), ("watch", "Watch"), ("route", "Route")):
                if st.button(label, type="primary" if action == "search" else "secondary"):
                    handled(site, Click(action, sighting_id, 0, 0))
                    st.rerun()


@st.dialog("Watch for this person")
def _watch(make: Callable[[watches.Terms, str], tuple[int, int]]) -> None:
    offer_watching(make)


@st.dialog("Save to a case")
def _save(site: Site, sighting_ids: list[int]) -> None:
    names, last = list(cases.case_ids(site)), st.session_state.get("last_case")
    with st.form("saving", border=False):
        chosen = (
            st.selectbox("Case", names, names.index(last) if last in names else 0) if names else ""
        )
        new = st.text_input("Or name a new case" if names else "Name of the case")
        note = st.text_area("Note", max_chars=cases.LONGEST_NOTE)
        count = count_of(len(sighting_ids), "sighting")
        if not st.form_submit_button(f"Save {count}", type="primary"):
            return
    with showing_errors():
        cases.save(site, name := new.strip() or chosen, sighting_ids, note, actor())
        st.session_state.update(last_case=name, outcome=("info", f"Saved {count} to {name}."))
        st.rerun()


@st.dialog("Note")
def _edit_note(site: Site, case_id: int, sighting_id: int, note: str) -> None:
    with st.form("note", border=False), showing_errors():
        note = st.text_area(f"On sighting {sighting_id}", note, max_chars=cases.LONGEST_NOTE)
        if st.form_submit_button("Save the note", type="primary"):
            cases.write_note(site, case_id, sighting_id, note, actor())
            st.rerun()
