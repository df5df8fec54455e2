"""An export's report: one HTML file that prints, and needs nothing beside it."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from app.services import timeline
from app.services.floor_plan import plan_html
from app.services.manifest import Exhibit, Facts
from app.services.pictures import data_url
from app.services.routes import watched_around
from app.services.site import Site
from app.services.wording import count_of, full_time

STYLE = Path(__file__).with_name("report.css")
BLURRED = " All is blurred outside the person's box. Someone who overlaps it may show in part."
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def as_html(site: Site, exhibits: Sequence[Exhibit], facts: Facts) -> str:
    name, style = escape(facts["case"]["name"]), STYLE.read_text() + timeline.STYLE.read_text()
    people: dict[int, list[Exhibit]] = {}
    for exhibit in exhibits:
        people.setdefault(exhibit.entry.seen.person_id, []).append(exhibit)
    blurred = BLURRED if facts["bystanders_blurred"] else ""
    sources = (
        (
            file["file"],
            s["camera"],
            f"{full_time(s['start'])} ({s['start_source']})",
            file["sha256"],
        )
        for s in facts["sources"]
        for file in s["segments"] or [s]
    )
    corrections = [
        (camera["name"], made["what"], made["by"], full_time(made["at"]))
        for camera in facts["cameras"]
        for made in camera["corrections"]
    ]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{name}</title><style>{style}</style>
<h1>{name}</h1>
<p>Exported from Crosscam {facts["crosscam_version"]} by {escape(facts["exported_by"])} on
{full_time(facts["exported_at"])}.{blurred}</p>
<p class="caution">{facts["caution"]}</p>
<p class="note">{escape(facts["case"]["notes"])}</p>
{"".join(_person(site, person_id, own) for person_id, own in people.items())}
<h2>Sources</h2>
{_table(("File", "Camera", "Start", "SHA-256"), sources)}
<h2>Clock corrections</h2>
{_table(("Camera", "Correction", "By", "On"), corrections) if corrections else "<p>None.</p>"}
<h2>Checking this export</h2>
<p>Get the zip's SHA-256 from whoever made it, and run
<code>crosscam verify FILE.zip --sha256 HASH</code>. Or compare it with
<code>sha256sum FILE.zip</code>, unpack the zip, and run <code>sha256sum -c SHA256SUMS</code>.</p>
</html>"""


def _person(site: Site, person_id: int, exhibits: list[Exhibit]) -> str:
    zone, sightings = site.settings.time_zone, [exhibit.entry.seen for exhibit in exhibits]
    confirmed = {e.entry.seen.sighting_id for e in exhibits if e.entry.confirmation}
    watched = watched_around(site, sightings)
    lanes = [(lane.camera, lane.describe(zone)) for lane in watched.lanes]
    return f"""<h2>Person {person_id}</h2>
<p>{count_of(len(sightings), "sighting")} in this case, {len(confirmed)} confirmed. Only these
are drawn below: the person may have been seen at other times too.</p>
{timeline.timeline_html(watched, zone, sightings, confirmed)}
{_table(("Camera", "During this timeline"), lanes) if lanes else ""}
{plan_html(site, sightings)}
{"".join(map(_exhibit, exhibits))}"""


def _exhibit(exhibit: Exhibit) -> str:
    seen, confirmation = exhibit.entry.seen, exhibit.entry.confirmation
    status = '<p class="suggested">Not confirmed: a suggestion by appearance.</p>'
    if confirmation:
        who, when = escape(confirmation.actor), full_time(confirmation.created_at)
        status = f'<p class="confirmed">Confirmed by {who} on {when}.</p>'
    if seen.is_monochrome:
        status += "<p>Monochrome footage: weaker evidence.</p>"
    files = [f'<a href="{name}">{name}</a>' for name in (exhibit.clip, exhibit.original) if name]
    return f"""<div class="exhibit">
<img alt="The person seen" src="{data_url(exhibit.picture)}"><div>
<h3>Sighting {seen.sighting_id}: {escape(seen.camera)}</h3>
<p>{escape(", ".join(seen.describe_time()))}</p>{status}
<p class="note">{escape(exhibit.entry.note)}</p><p>{" · ".join(files)}</p></div></div>"""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{cells}</tr>' for cells in body)}</table>"
