"""The Cases page: saved sightings and notes, and handing them over."""

from html import escape

import streamlit as st

from app.addresses import EXPORT_PATH
from app.pages import cards
from app.pages.widgets import actor, changing, go, notice, number_in_link, panel
from app.services import cases
from app.services.cases import CaseFile
from app.services.exporting import export_case
from app.services.site import Site
from app.services.wording import count_of, full_time

CONTENTS = {
    "The original video, and clips with the person marked": False,
    "Only clips with everyone else blurred": True,
}


def show_cases(site: Site) -> None:
    st.header("Cases")
    ids = cases.case_ids(site)
    if not ids:
        notice("info", "There are no cases yet. Press Save on any sighting to start one.")
        return
    latest = ids.get(st.session_state.get("last_case", "")) or next(iter(ids.values()))
    file = cases.open_case(site, number_in_link("case") or latest)
    case = file.case
    st.query_params["case"], st.session_state["last_case"] = str(case.id), case.name
    details, handover = st.columns(2, gap="large")
    with details:
        name = st.selectbox("Case", ids, list(ids).index(case.name), key=f"case{case.id}")
        if name != case.name:
            go("cases", case=ids[name])
        _show_notes(site, file)
    with handover:
        _offer_export(site, file)
    with st.container():
        _show_exports(site, file)
    confirmed = sum(bool(entry.confirmation) for entry in file.entries)
    st.subheader(f"{count_of(len(file.entries), 'sighting')}, {confirmed} confirmed")
    _show_entries(site, file)


def _show_notes(site: Site, file: CaseFile) -> None:
    """Only typing saves, so that a tab left open cannot put old notes back."""
    key = f"notes{file.case.id}-{hash(file.case.notes)}"

    def save() -> None:
        cases.write_note(site, file.case.id, None, st.session_state[key], actor())

    st.text_area("Notes", file.case.notes, key=key, max_chars=cases.LONGEST_NOTE, on_change=save)


def _offer_export(site: Site, file: CaseFile) -> None:
    blur = CONTENTS[st.radio("To go with the report", CONTENTS)]
    if st.button("Export", type="primary", icon=":material/archive:", disabled=not file.entries):
        bar = st.progress(0)

        def advance(done: int, total: int) -> None:
            bar.progress(done / total, f"Cutting clip {done + 1} of {total}. Stay on this page.")

        with changing("The export is ready."):
            export_case(site, file.case.id, blur=blur, actor=actor(), on_progress=advance)


def _show_exports(site: Site, file: CaseFile) -> None:
    if not file.exports:
        return
    rows = "".join(
        f'<tr><td><a href="{EXPORT_PATH.format(export_id=export.id)}" download>'
        f"Download export {export.id}</a></td>"
        f"<td>{'Blurred' if export.is_blurred else 'With originals'}</td>"
        f"<td>{full_time(export.created_at.astimezone(site.settings.time_zone))}, "
        f"{escape(export.actor)}</td><td>SHA-256 <code>{export.sha256}</code></td></tr>"
        for export in file.exports
    )
    panel(f'<table class="facts">{rows}</table>', "exports")
    st.caption(
        "Send the hash separately from the zip. "
        "Whoever gets both can run `crosscam verify FILE --sha256 HASH`."
    )


def _show_entries(site: Site, file: CaseFile) -> None:
    listed = (
        cards.card(e.seen, "note", "remove", is_confirmed=bool(e.confirmation), remark=e.note)
        for e in file.entries
    )
    if not (click := cards.show_cards(site, listed, "entries")):
        return
    if click.action == "remove":
        with changing(f"Sighting {click.id} is no longer in this case."):
            cases.remove(site, file.case.id, click.id, actor())
    note = next((e.note for e in file.entries if e.seen.sighting_id == click.id), "")
    st.session_state["dialog"] = "note", [file.case.id, click.id, note]
