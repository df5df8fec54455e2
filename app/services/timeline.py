"""A lane per camera, as HTML that a page and a printed report both show."""

from collections.abc import Collection, Sequence
from datetime import datetime
from html import escape
from pathlib import Path
from zoneinfo import ZoneInfo

from app.services.sightings import Seen
from app.services.watching import Span, Watched, describe_span

STYLE = Path(__file__).with_name("drawings.css")
TICKS = 5
MOST_BARS = 600


def timeline_html(
    watched: Watched,
    zone: ZoneInfo,
    sightings: Sequence[Seen] = (),
    confirmed: Collection[int] = (),
) -> str:
    if watched.span is None:
        return ""
    first, last = watched.span
    length = max(last - first, 1)

    def bar(span: Span, kind: str, title: str, more: str = "") -> str:
        left, width = 100 * (span[0] - first) / length, 100 * (span[1] - span[0]) / length
        place = f"left:{left:.3f}%;width:{width:.3f}%"
        return f'<span class="{kind}" style="{place}" title="{escape(title)}" {more}></span>'

    rows: list[str] = []
    for lane in watched.lanes:
        # Of stretches that would share a pixel the last is drawn, since only it can be long.
        spans = {int(MOST_BARS * (span[0] - first) / length): span for span in lane.watched}
        bars = [bar(span, "footage", describe_span(span, zone)) for span in spans.values()]
        for seen in sightings:
            if seen.camera == lane.camera and seen.start and seen.end:
                span, id_ = (seen.start.timestamp(), seen.end.timestamp()), seen.sighting_id
                kind = "seen confirmed" if id_ in confirmed else "seen"
                title = f"Sighting {id_}: {describe_span(span, zone)}"
                bars.append(bar(span, kind, title, f'data-action="play" data-id="{id_}"'))
        name = escape(lane.camera)
        seek = f'data-action="seek" data-id="{len(rows)}"'
        rows.append(
            f'<div title="{name}">{name}</div><div class="lane" {seek}>{"".join(bars)}</div>'
        )
    form = "%T" if length < 86400 else "%d %b %H:%M"
    moments = (datetime.fromtimestamp(first + length * n / (TICKS - 1), zone) for n in range(TICKS))
    ticks = "".join(f"<span>{moment:{form}}</span>" for moment in moments)
    keys = {"footage": "Footage", "gap": "No footage"}
    keys |= {"seen": "Seen", "seen confirmed": "Confirmed"} if sightings else {}
    legend = "".join(f'<span class="{kind}"></span>{text}' for kind, text in keys.items())
    return (
        f'<div class="timeline">{"".join(rows)}<div>{escape(zone.key)}</div>'
        f'<div class="ticks">{ticks}</div><div></div><div class="legend">{legend}</div></div>'
    )
