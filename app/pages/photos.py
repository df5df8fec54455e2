"""Uploading the photos to search for, and picking one person in each."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from app.pages.widgets import notice
from app.services.pictures import data_url, sized
from app.services.query_photos import PeopleInPhoto, people_in
from app.services.site import Site
from reid.crops import Pixels
from reid.errors import UnreadablePhoto
from reid.photos import read_photo

PREVIEW_HEIGHT = 256
MAX_PHOTO_MEGABYTES = 100


def pick_people(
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
        show_candidate(crops[0])
        return 0
    key = f"pick{photo.file_id}"
    picked: int | None = st.session_state.get(key)
    if picked is not None:
        show_candidate(crops[picked])
        st.button("Pick someone else", f"{key}again", on_click=st.session_state.pop, args=(key,))
        return picked
    picker.text(f"{photo.name} shows {len(crops)} people. Which one are you looking for?")
    with picker.container(horizontal=True):
        for index, crop in enumerate(crops):
            with st.container(width=104, gap="xsmall"):
                show_candidate(crop)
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


def show_candidate(crop: Pixels) -> None:
    source = data_url(sized(crop, PREVIEW_HEIGHT))
    image = f'<img class="crop" alt="A person in the photo" src="{source}">'
    st.html(f'<div class="candidate">{image}</div>')
