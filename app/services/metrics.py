"""Figures for Prometheus. Workers are other processes, so theirs come through the database."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from app.services import feed_states
from app.services.feed_states import FeedState
from app.services.site import Site
from storage import jobs

_SEARCH_SECONDS = Histogram(
    "crosscam_search_seconds",
    "Time to rank sightings, under each camera searched, or under none for a search of all.",
    ["camera"],
    registry=None,
)
_WHILE_LIVE: dict[str, tuple[str, Callable[[FeedState], float]]] = {
    "frames_per_second": ("Frames analysed per second.", lambda f: f.analysed_rate),
    "wanted_frames_per_second": ("Frames due per second.", lambda f: f.wanted_rate),
    "delay_seconds": ("Age of the latest frame when it was analysed.", lambda f: f.delay_seconds),
    "queued_frames": ("Frames that wait to be analysed.", lambda f: f.queued_frames),
}
"""A camera that is not live has none of these, since its last ones would mislead."""


@contextmanager
def timed_search(cameras: Sequence[str]) -> Iterator[None]:
    """A search that fails is left out, so only real cameras become labels."""
    began = time.perf_counter()
    yield
    seconds = time.perf_counter() - began
    for camera in set(cameras) or [""]:
        _SEARCH_SECONDS.labels(camera).observe(seconds)


def registry_of(site: Site) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Cameras(site))
    registry.register(_SEARCH_SECONDS)
    return registry


class _Cameras(Collector):
    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[Metric]:
        feeds = feed_states.states(self._site)
        up = {feed.name: feed.state == "live" for feed in feeds if feed.state != "paused"}
        yield _family("up", "1 if the camera is live. A paused one is left out.", up.items())
        for name, (meaning, figure) in _WHILE_LIVE.items():
            yield _family(name, meaning, [(f.name, figure(f)) for f in feeds if up.get(f.name)])
        dropped = [(feed.name, feed.dropped_frames) for feed in feeds]
        meaning = "Frames that were due, but skipped under overload."
        yield _family("dropped_frames", meaning, dropped, CounterMetricFamily)
        with self._site.store.database.read() as session:
            files = Counter(job.camera_name for job in jobs.unfinished(session))
        yield _family("queued_files", "Imported files still to be indexed.", files.items())


def _family(
    name: str,
    meaning: str,
    figures: Iterable[tuple[str, float]],
    kind: type[GaugeMetricFamily | CounterMetricFamily] = GaugeMetricFamily,
) -> Metric:
    family = kind(f"crosscam_camera_{name}", meaning, labels=["camera"])
    for camera, figure in figures:
        family.add_metric([camera], figure)
    return family
