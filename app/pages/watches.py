"""The Watches page: who is watched for, and the alerts that they have raised."""

from collections.abc import Callable
from functools import partial
from html import escape

import streamlit as st

from app.addresses import WATCH_PATH
from app.pages import cards
from app.pages.photos import MAX_PHOTO_MEGABYTES, pick_people
from app.pages.widgets import actor, changing, may, notice, panel, showing_errors
from app.services import alerts, feed_states, watches
from app.services.site import Site
from app.services.watches import Terms
from app.services.wording import count_of, full_time
from storage.columns import now
from storage.schema import Sensitivity, Watch

PAGE_SIZE = 36
SENSITIVITY_HINT = "High misses fewer sightings of the person, and raises more false alerts."


def show_watches(site: Site) -> None:
    st.header("Watches")
    with st.container():
        if not feed_states.states(site):
            notice("info", "Watches raise alerts on live cameras. Add one on the Live page.")
    listed = watches.latest(site)
    made = st.session_state.get("watches_made", 0)
    if may():
        with st.expander(
            "Watch for someone in a photo", expanded=not listed, key=f"new-watch{made}"
        ):
            _offer_photos(site, made)
    if not listed:
        st.caption("A search, and any sighting's card, can start a watch too.")
        return
    rows = "".join(_row(site, watch) for watch in listed)
    if click := panel(f'<table class="facts">{rows}</table>', "watches"):
        with changing():
            watches.end(site, click.id, actor())
    st.subheader("Alerts")
    names = {watch.id: f"{watch.name} (watch {watch.id})" for watch in listed}
    chosen = st.selectbox(
        "Of", names, None, names.__getitem__, placeholder="All watches", width=360
    )
    _show_alerts(site, chosen)


def offer_watching(make: Callable[[Terms, str], tuple[int, int]]) -> None:
    with st.form("watching", border=False):
        name = st.text_input("Name of the watch", max_chars=watches.LONGEST_NAME)
        reason = st.text_input("Reason", max_chars=watches.LONGEST_REASON)
        with st.container(horizontal=True):
            levels = list(Sensitivity)
            sensitivity = st.selectbox(
                "Sensitivity", levels, 1, str.capitalize, help=SENSITIVITY_HINT
            )
            hours = st.number_input(
                "Hours until it ends", 1, watches.LONGEST_HOURS, watches.DEFAULT_HOURS
            )
        if not st.form_submit_button("Start watching", type="primary"):
            return
    with showing_errors():
        _, count = make(Terms(name, reason, sensitivity, hours), actor())
        outcome = f"Watching for {name.strip()}. The last hour gave {count_of(count, 'alert')}."
        made = st.session_state.get("watches_made", 0) + 1
        st.session_state.update(outcome=("info", outcome), watches_made=made)
        st.rerun()


def _offer_photos(site: Site, made: int) -> None:
    upload, terms = st.columns([1, 3.2], gap="large")
    with upload:
        photos = st.file_uploader(
            "Photos of one person",
            accept_multiple_files=True,
            max_upload_size=MAX_PHOTO_MEGABYTES,
            key=f"watched{made}",
        )
        _, crops = pick_people(site, photos, terms.container())
    with terms:
        if crops:
            offer_watching(partial(watches.from_photos, site, crops))
        elif not photos:
            st.caption("Use a photo from today. The person's part of it is kept with the watch.")


def _row(site: Site, watch: Watch) -> str:
    is_active, source = watch.ends_at > now(), WATCH_PATH.format(watch_id=watch.id)
    picture = f'<img class="crop" alt="" loading="lazy" src="{source}">' * bool(watch.picture_keys)
    until = full_time(watch.ends_at.astimezone(site.settings.time_zone))
    ending = f'<button data-action="end" data-id="{watch.id}">End</button>' * (is_active and may())
    return (
        f"<tr><td>{picture}</td><th>{escape(watch.name)}</th><td>{escape(watch.reason)}</td>"
        f"<td>{watch.sensitivity.capitalize()} sensitivity</td><td>{escape(watch.actor)}</td>"
        f"<td>{'Until' if is_active else 'Ended'} {until}</td><td>{ending}</td></tr>"
    )


def _show_alerts(site: Site, watch_id: int | None) -> None:
    shown = st.session_state.get("alerts_shown", PAGE_SIZE)
    raised = alerts.of_watch(site, watch_id, shown + 1)
    if not raised:
        st.caption("None yet.")
    remarks = (
        f"{alert.watch}, score {alert.score:.2f}\n{alert.state.capitalize()}"
        + (f" by {alert.handled_by}" if alert.handled_by else "")
        for alert in raised
    )
    pairs = zip(raised[:shown], remarks, strict=False)
    cards.show_cards(site, (cards.card(a.seen, remark=remark) for a, remark in pairs), "alerts")
    with st.container(horizontal=True):
        st.button("Refresh")
        if len(raised) > shown and st.button("Show more"):
            st.session_state["alerts_shown"] = shown + PAGE_SIZE
            st.rerun()
