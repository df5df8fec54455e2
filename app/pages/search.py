"""The Search page: photos or a sighting in, and a ranking that the operator refines."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.pages import cards
from app.pages.coverage import show_coverage
from app.pages.photos import MAX_PHOTO_MEGABYTES, pick_people, show_candidate
from app.pages.widgets import (
    actor,
    changing,
    choose_scope,
    go,
    has_cameras,
    notice,
    number_in_link,
    panel,
    showing_errors,
    text,
)
from app.services import decisions, feed_states, saved_searches
from app.services.cameras import camera_names
from app.services.footage import coverage
from app.services.saved_searches import SavedSearch
from app.services.search import Match, Query, cautions, last_seen, search
from app.services.site import Site
from app.services.watching import Watched, watched
from app.services.wording import count_of
from reid.crops import Pixels
from reid.partial import Part
from reid.partial_model import PartModel
from storage.scope import Scope

PAGE_SIZE = 24
ADDRESS_LAG_SECONDS = 3
LAST_SEEN_SECONDS = 3


@dataclass(frozen=True)
class _Upload:
    search_id: int | None
    crop: Pixels | None
    made_at: float = field(default_factory=time.monotonic)


@dataclass
class _Answer:
    question: tuple[object, ...]
    top: int
    matches: list[Match]
    waiting: str | None
    watched: Watched | None = None


def show_search(site: Site) -> None:
    st.header("Search")
    cameras = camera_names(site)
    if not has_cameras(cameras):
        return
    half = " Half a body will do, and the whole works best."
    st.caption(
        "Matching goes by clothing and build, not by face, so use a photo from the same day as "
        f"the footage.{half if PartModel.of(site.encoder_file) else ''}"
    )
    query, results = st.columns([1, 3.2], gap="large")
    picker, saved = results.container(), None
    with query:
        with st.container(), showing_errors():
            saved = _choose_search(site, picker)
        with st.container():
            if saved and len(saved.query.confirmed) > bool(saved.source):
                _show_confirmed(site, saved.query.confirmed)
            if (
                saved
                and feed_states.states(site)
                and st.button("Watch for them", icon=":material/notifications:")
            ):
                photo = st.session_state["sought"]
                shown = None if isinstance(photo, int) else photo
                st.session_state["dialog"] = "watch-search", [saved.id, shown]
        scope = choose_scope(site, cameras, ("cameras", "after", "before"))
        include_weak = st.toggle("Show weak matches too", key="weak", bind="query-params")
    with results:
        if saved:
            _show_results(site, saved, scope, include_weak)
        elif not st.session_state.get("people"):
            notice("info", "Upload a photo of the person, or pick them out on the People page.")


def _choose_search(site: Site, picker: DeltaGenerator) -> SavedSearch | None:
    """The address names the search. New photos start another, and the last one is remembered."""
    state, search_id = st.session_state, number_in_link("search")
    upload: _Upload = state.get("upload") or _Upload(None, None)
    known_picks = state.get("picks") or {}
    # A run that was asked for before the browser heard of a new search still names the old one.
    if known_picks and time.monotonic() - upload.made_at < ADDRESS_LAG_SECONDS:
        search_id = upload.search_id
    if known_picks and search_id not in (None, upload.search_id):
        _clear_photos()
    photos = st.file_uploader(
        "Photos of one person",
        accept_multiple_files=True,
        max_upload_size=MAX_PHOTO_MEGABYTES,
        key=f"photos{state.get('uploader', 0)}",
    )
    picks, crops = pick_people(site, photos, picker)
    is_new = picks != known_picks
    as_whole = state.pop("as_whole", False)
    if as_whole or (is_new and (picks or search_id == upload.search_id)):
        query = Query.of_photos(site, crops, as_whole=as_whole) if crops else None
        search_id = saved_searches.from_photos(site, query, actor()) if query else None
        upload = state["upload"] = _Upload(search_id, crops[0] if crops else None)
    else:
        search_id = search_id or state.get("last_search")
    state.update(picks=picks, last_search=None)
    if search_id is None:
        st.query_params.pop("search", None)
        return None
    st.query_params["search"] = str(search_id)
    saved = saved_searches.reopen(site, search_id)
    crop = upload.crop if upload.search_id == search_id else None
    state["sought"] = next(iter(saved.query.confirmed), None) if crop is None else crop
    state["last_search"] = search_id
    if not picks:
        _show_origin(saved, crop)
    elif saved.query.matched_part != Part.whole:
        st.button(
            "It shows the whole body",
            help=f"Crosscam took it to show only this: {saved.query.part}.",
            on_click=state.update,
            args=({"as_whole": True},),
        )
    return saved


def _clear_photos() -> None:
    st.session_state["uploader"] = st.session_state.get("uploader", 0) + 1


def _show_origin(saved: SavedSearch, crop: Pixels | None) -> None:
    if saved.source:
        st.html(f'<div class="candidate">{cards.crop_html(saved.source)}</div>')
        st.caption(f"Searching for the person in sighting {saved.source}.")
    elif crop is not None:
        show_candidate(crop)
    else:
        st.caption(f"Search {saved.id} began with a photo. Photos are not kept.")
    if st.button("New search"):
        st.session_state["last_search"] = None
        st.query_params.pop("search")
        st.rerun()


def _show_confirmed(site: Site, ids: Sequence[int]) -> None:
    """These stand beside the candidates, so that confirming one moves no button under the mouse."""
    crops = "".join(
        cards.crop_html(id_, f'data-action="play" data-id="{id_}" title="Sighting {id_}"')
        for id_ in ids
    )
    cards.handled(
        site, panel(f'<b>{len(ids)} confirmed</b><div class="strip">{crops}</div>', "theirs")
    )
    if st.button("Show their route", icon=":material/route:"):
        go("route", sighting=ids[0])
    cards.offer_saving("Save them to a case", ids)


def _show_results(site: Site, saved: SavedSearch, scope: Scope, include_weak: bool) -> None:
    answer, query = _answer(site, saved, scope, include_weak), saved.query
    matches, has_more = answer.matches[: answer.top], len(answer.matches) > answer.top
    with st.container():
        if is_live := bool(feed_states.states(site)):
            st.fragment(_show_last_seen, run_every=LAST_SEEN_SECONDS)(site, query)
    covered = st.container()
    with st.container():
        if answer.waiting:
            notice("warning", f"These results may be incomplete. {answer.waiting}")
        if answer.waiting or is_live:
            st.button("Search again", on_click=st.session_state.pop, args=("answer", None))
    with st.container():
        if matches:
            cameras = count_of(len({match.camera for match in matches}), "camera")
            found = f"{count_of(len(matches), 'sighting')} on {cameras}, best match first."
            found = f"The best {len(matches)} sightings." if has_more else found
            st.caption(f"{found} Confirm or reject some, and the others are ranked again.")
        else:
            wider = "" if scope == Scope() else "widen the camera and time filters, "
            lead = "No further match" if query.confirmed else "No match"
            notice("info", f"{lead}. You can {wider}try another photo, or show weak matches too.")
        part = query.describe_part() if matches else None
        for remark in filter(None, [part, *cautions(query, matches)]):
            notice("info", remark)
        if (scope.after or scope.before) and any(match.start is None for match in matches):
            notice("info", "The time filter cannot apply to recordings whose start is unknown.")
    shown = (cards.card(match, "compare", "confirm", "reject") for match in matches)
    if click := cards.show_cards(site, shown, "matches"):
        with changing():
            decisions.judge_match(site, saved.id, click.id, click.action == "confirm", actor())
    with covered:  # Last, because it reads every recording's times and the cards need not wait.
        answer.watched = answer.watched or watched(site, scope)
        show_coverage(site, answer.watched)
    if has_more and st.button("Show more"):
        st.session_state["top"] = saved.id, answer.top + PAGE_SIZE
        st.rerun()
    cards.show_decisions(site, decisions.in_search(site, saved.id))


def _show_last_seen(site: Site, query: Query) -> None:
    if last := last_seen(site, query):
        id_ = last.seen.sighting_id
        crop = cards.crop_html(id_, f'data-action="play" data-id="{id_}" title="Sighting {id_}"')
        with st.container(horizontal=True, vertical_alignment="center", key="last-seen"):
            with st.container(width=40):
                panel(f'<div class="latest">{crop}</div>', "latest")
            text(last.describe(), "last-seen")


def _answer(site: Site, saved: SavedSearch, scope: Scope, include_weak: bool) -> _Answer:
    """Keep results until the question changes, so that cards stay put while clips are played."""
    state, query = st.session_state, saved.query
    extended, top = state.get("top", (None, 0))
    top = top if extended == saved.id else PAGE_SIZE
    question = saved.id, query.confirmed, query.rejected, scope, include_weak, top
    answer: _Answer | None = state.get("answer")
    if answer is None or answer.question != question:
        waiting = coverage(site).describe_waiting()
        with st.spinner("Searching"):
            found = search(
                site,
                query,
                scope,
                top=top + 1,
                include_weak=include_weak,
                actor=actor(),
            )
        answer = state["answer"] = _Answer(question, top, found, waiting)
    return answer
