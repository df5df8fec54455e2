"""The Search page: photos in, sightings out."""

import base64
from datetime import datetime

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.navigation.page import StreamlitPage
from streamlit.runtime.uploaded_file_manager import UploadedFile

from app.pages.results import show_results
from app.pages.widgets import ACTOR, notice
from app.services.footage import Coverage, coverage
from app.services.importing import EARLIEST_YEAR, LATEST_YEAR, in_zone
from app.services.query_photos import PeopleInPhoto, people_in
from app.services.recordings import as_jpeg
from app.services.search import Match, search
from app.services.site import Site
from reid.crops import Pixels, resize
from reid.errors import UnreadablePhoto
from reid.photos import read_photo
from storage.scope import Scope

PAGE_SIZE = 24
PREVIEW_HEIGHT = 256
MAX_PHOTO_MEGABYTES = 100


def show_search(site: Site, footage_page: StreamlitPage) -> None:
    st.header("Search")
    held = coverage(site)
    if not held.cameras and not held.waiting_files:
        notice("info", "There is no footage to search yet. Add recordings first, then come back.")
        st.page_link(footage_page, label="Add footage", icon=":material/add:")
        return

    st.caption(
        "Matching goes by clothing and build, not by face, so use a photo from the same day as "
        "the footage. A view of the whole body works best."
    )
    query, results = st.columns([1, 2.8], gap="large")
    picker = results.container()
    with query:
        photos = st.file_uploader(
            "Photos of one person", accept_multiple_files=True, max_upload_size=MAX_PHOTO_MEGABYTES
        )
        with st.container():
            picks, crops = _pick_people(site, photos, picker)
        scope = _choose_scope(site, held)
        include_weak = st.toggle("Show weak matches too")
    with results:
        if not crops:
            if not picks:
                waiting = held.describe_waiting() or ""
                notice("info", f"Upload a photo of the person to search for. {waiting}")
            return
        matches, held, has_more = _search_once(site, picks, crops, scope, include_weak)
        show_results(site, matches, held, scope, has_more=has_more)
        if has_more and st.button("Show more"):
            st.session_state["pages"] += 1
            st.rerun()


def _search_once(
    site: Site, picks: dict[str, int | None], crops: list[Pixels], scope: Scope, include_weak: bool
) -> tuple[list[Match], Coverage, bool]:
    """Keep results until the question changes, so that cards stay put while clips are played."""
    state, question = st.session_state, (picks, scope, include_weak)
    if state.get("question") != question:
        state.update(question=question, pages=1, answer=None)
    top = PAGE_SIZE * state["pages"]
    if not state.get("answer") or state["answer"][0] != top:
        held = coverage(site)
        with st.spinner("Searching"):
            found = search(site, crops, scope, top=top + 1, include_weak=include_weak, actor=ACTOR)
        state["answer"] = top, found, held
    _, found, held = state["answer"]
    return found[:top], held, len(found) > top


def _pick_people(
    site: Site, photos: list[UploadedFile], picker: DeltaGenerator
) -> tuple[dict[str, int | None], list[Pixels]]:
    """Return who is picked in each readable photo, and the crops of those picks."""
    known: dict[str, PeopleInPhoto] = st.session_state.get("people", {})
    found = st.session_state["people"] = {}
    picks: dict[str, int | None] = {}
    for photo in photos:
        try:
            with st.spinner("Looking for people"):
                people = known.get(photo.file_id) or people_in(site, read_photo(photo, photo.name))
        except UnreadablePhoto as error:
            notice("error", str(error))
            continue
        found[photo.file_id] = people
        if people.is_guess:
            notice("warning", f"Nobody was detected in {photo.name}, so the whole photo is used.")
        picks[photo.file_id] = _pick(people.crops, photo, picker)
    return picks, [found[key].crops[pick] for key, pick in picks.items() if pick is not None]


def _pick(crops: list[Pixels], photo: UploadedFile, picker: DeltaGenerator) -> int | None:
    if len(crops) == 1:
        _show_candidate(crops[0])
        return 0
    key = f"pick{photo.file_id}"
    picked: int | None = st.session_state.get(key)
    if picked is not None:
        _show_candidate(crops[picked])
        st.button("Pick someone else", f"{key}again", on_click=st.session_state.pop, args=(key,))
        return picked
    picker.text(f"{photo.name} shows {len(crops)} people. Which one are you looking for?")
    with picker.container(horizontal=True):
        for index, crop in enumerate(crops):
            with st.container(width=104, gap="xsmall"):
                _show_candidate(crop)
                choose = {key: index}
                label = f"Pick {index + 1}"
                st.button(
                    label,
                    f"{key}-{index}",
                    on_click=st.session_state.update,
                    args=(choose,),
                    width="stretch",
                )
    return None


def _show_candidate(crop: Pixels) -> None:
    scale = PREVIEW_HEIGHT / max(crop.shape[:2])
    preview = resize(crop, *(max(1, round(side * scale)) for side in crop.shape[:2]))
    data = base64.b64encode(as_jpeg(preview)).decode()
    image = f'<img class="crop" alt="A person in the photo" src="data:image/jpeg;base64,{data}">'
    st.html(f'<div class="candidate">{image}</div>')


def _choose_scope(site: Site, held: Coverage) -> Scope:
    zone = site.settings.time_zone
    cameras = st.multiselect("Cameras", held.cameras, placeholder="All cameras", key="cameras")
    limits = datetime(EARLIEST_YEAR, 1, 1), datetime(LATEST_YEAR, 12, 31)
    after = st.datetime_input(f"From ({zone})", None, *limits, step=60, key="after")
    before = st.datetime_input(f"To ({zone})", None, *limits, step=60, key="before")
    return Scope(tuple(cameras), after and in_zone(after, zone), before and in_zone(before, zone))
