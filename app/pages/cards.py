"""A card per sighting, and what the buttons that all pages share do."""

from collections.abc import Iterable, Sequence
from html import escape

import streamlit as st

from app.addresses import CROP_PATH
from app.pages.widgets import Click, actor, changing, go, may, panel
from app.services import decisions, saved_searches
from app.services.search import Match
from app.services.sightings import Seen
from app.services.site import Site
from app.services.wording import full_time
from storage.schema import Decision

LABELS = {
    "play": "Play clip",
    "compare": "Compare",
    "confirm": "Confirm",
    "reject": "Reject",
    "note": "Edit note",
    "remove": "Remove",
    "search": "Search",
    "watch": "Watch",
    "route": "Route",
    "save": "Save",
}
VIEWERS_ACTIONS = "play", "route"
HINTS = {
    "search": "Search for this person",
    "watch": "Raise an alert when a live camera sees this person",
    "route": "Follow this person across cameras",
    "save": "Save to a case",
}


def crop_html(sighting_id: int, more: str = "") -> str:
    source = CROP_PATH.format(sighting_id=sighting_id)
    return f'<img class="crop" alt="The person seen" loading="lazy" src="{source}" {more}>'


def caption(seen: Seen, *, is_confirmed: bool = False, remark: str = "") -> str:
    camera, day, times = map(escape, (seen.camera, *seen.describe_time()))
    badges = {"confirmed": "Confirmed"} if is_confirmed else {}
    if isinstance(seen, Match):
        badges[seen.strength] = f"{seen.strength.capitalize()} match · {seen.score:.2f}"
    if seen.is_monochrome:
        badges["monochrome"] = "Monochrome"
    return (
        f'<div class="sighting"><div class="camera" title="{camera}">{camera}</div>'
        f'<div class="when">{day}</div><div class="when" title="{times}">{times}</div>'
        f'<div class="ids">Sighting {seen.sighting_id} · person {seen.person_id}</div>'
        + "".join(f'<span class="badge {kind}">{words}</span>' for kind, words in badges.items())
        + f'<p class="remark">{escape(remark)}</p></div>'
    )


def card(seen: Seen, *actions: str, is_confirmed: bool = False, remark: str = "") -> str:
    is_investigator = may()

    def target(action: str) -> str:
        return f'data-action="{action}" data-id="{seen.sighting_id}"'

    def buttons(names: Iterable[str]) -> str:
        return "".join(
            f'<button {target(name)} title="{HINTS.get(name, "")}">{LABELS[name]}</button>'
            for name in names
            if name in VIEWERS_ACTIONS or is_investigator
        )

    return (
        f'<div class="card">{crop_html(seen.sighting_id, target("play"))}'
        f"{caption(seen, is_confirmed=is_confirmed, remark=remark)}"
        f'<div class="buttons">{buttons(["play", *actions])}</div>'
        f'<div class="links">{buttons(HINTS)}</div></div>'
    )


def show_cards(site: Site, cards: Iterable[str], key: str) -> Click | None:
    """Return a click that is the page's own to handle."""
    return handled(site, panel(f'<div class="cards">{"".join(cards)}</div>', key))


def handled(site: Site, click: Click | None) -> Click | None:
    match click:
        case Click("compare" | "save" | "watch"):
            st.session_state["dialog"] = click.action, [click.id]
        case Click("route"):
            go("route", sighting=click.id)
        case Click("search"):
            go("search", search=saved_searches.from_sighting(site, click.id, actor()))
        case _:
            return click
    return None


def offer_saving(label: str, sighting_ids: Sequence[int]) -> None:
    if sighting_ids and may() and st.button(label, icon=":material/work:"):
        st.session_state["dialog"] = "save", list(sighting_ids)


def show_decisions(site: Site, made: Sequence[Decision]) -> None:
    if not (made and may()):
        return
    zone = site.settings.time_zone
    rows = "".join(
        f"<tr><td>{escape(decision.description)}</td><td>{escape(decision.actor)}</td>"
        f"<td>{full_time(decision.created_at.astimezone(zone))}</td>"
        f'<td><button data-action="undo" data-id="{decision.id}">Undo</button></td></tr>'
        for decision in made
    )
    if click := panel(f'<h4>Decisions</h4><table class="facts">{rows}</table>', "decisions"):
        with changing():
            decisions.undo(site, click.id, actor())
