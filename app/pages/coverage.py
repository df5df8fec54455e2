"""What each camera covers, as a timeline that opens the footage where it is clicked."""

from collections.abc import Collection, Sequence
from datetime import datetime
from html import escape

import streamlit as st

from app.pages.cards import handled
from app.pages.widgets import go, panel, showing_errors
from app.services.cameras import footage_at
from app.services.sightings import Seen
from app.services.site import Site
from app.services.timeline import timeline_html
from app.services.watching import Watched


def show_timeline(
    site: Site, watched: Watched, sightings: Sequence[Seen] = (), confirmed: Collection[int] = ()
) -> None:
    zone = site.settings.time_zone
    click = handled(site, panel(timeline_html(watched, zone, sightings, confirmed), "timeline"))
    if click and watched.span:
        first, last = watched.span
        moment = datetime.fromtimestamp(first + click.x * (last - first), zone)
        with showing_errors():
            recording_id, seconds = footage_at(site, watched.lanes[click.id].camera, moment)
            go("playback", recording=recording_id, second=int(seconds))


def show_lanes(site: Site, watched: Watched) -> None:
    rows = (
        f"<tr><th>{escape(lane.camera)}</th>"
        f"<td>{escape(lane.describe(site.settings.time_zone))}</td></tr>"
        for lane in watched.lanes
    )
    st.html(f'<table class="facts">{"".join(rows)}</table>')


def show_coverage(site: Site, watched: Watched) -> None:
    # The summary holds no names, so Markdown cannot change it.
    summary = watched.summary(site.settings.time_zone)
    details = st.expander(summary, key="coverage", on_change="rerun")
    if details.open:
        with details:
            show_timeline(site, watched)
            show_lanes(site, watched)
