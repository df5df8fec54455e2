"""How long an operator waits, in Chromium, over HTTP and at the command line, in a large store."""

import argparse
import shutil
import subprocess
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from statistics import median

import cv2
from playwright.sync_api import Page, sync_playwright

from benchmarks.common import FOOTAGE, command, crosscam, running_app

VIDEOS = [FOOTAGE / "pets09/view1.mp4", FOOTAGE / "adl-rundle-6/street.mp4"]
SCENE = distribution("ultralytics").locate_file("ultralytics/assets/bus.jpg")
ROUNDS = 4
PLAYING = "document.querySelector('video')?.currentTime > 0"

waits: dict[str, list[float]] = defaultdict(list)


@contextmanager
def timed(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    waits[name].append(time.perf_counter() - started)


def time_in_page(page: Page, name: str, act, done: str) -> None:
    """The browser keeps the time, from the operator's event to the frame that shows the result."""
    page.wait_for_timeout(1000)
    page.evaluate(
        f"""() => {{ window.waited = new Promise((resolve, reject) => {{
            setTimeout(() => reject("{name} never ended"), 30000);
            const check = start => ({done}) ? resolve(performance.now() - start)
                : requestAnimationFrame(() => check(start));
            for (const kind of ["click", "change"])
                addEventListener(kind, e => check(e.timeStamp), {{capture: true, once: true}});
        }}) }}"""
    )
    act()
    waits[name].append(page.evaluate("window.waited") / 1000)


def walk(page: Page, address: str, photo: Path) -> None:
    def press(name: str):
        return page.get_by_role("button", name=name).first.click

    def shows(selector: str) -> str:
        return f"document.querySelector('{selector}')"

    page.goto(f"{address}/?weak=true")
    upload = page.locator("input[type=file]")
    upload.wait_for(state="attached")
    page.get_by_text("Loading the models").wait_for(state="hidden", timeout=120_000)
    time_in_page(
        page, "A scene to its people", partial(upload.set_input_files, SCENE), shows(".candidate")
    )
    page.goto(f"{address}/?weak=true")
    upload.wait_for(state="attached")
    time_in_page(page, "Photo to results", partial(upload.set_input_files, photo), shows(".card"))
    camera = page.locator(".card .camera").first.inner_text()
    time_in_page(page, f"A clip of {camera} starts", press("Play clip"), PLAYING)
    page.get_by_role("dialog").get_by_role("button", name="Close").click()
    time_in_page(page, "Confirm", press("Confirm"), shows(".strip"))
    time_in_page(page, "Route", press("Route"), shows(".timeline"))
    people = page.get_by_role("link", name="People").click
    time_in_page(
        page, "People", people, shows(".st-key-filters") + " && " + shows(".card:nth-child(36)")
    )


def main() -> None:
    from scene import queries
    from score import read_rows

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="a data folder kept by benchmarks.search")
    store = parser.parse_args().store
    crosscam(store, "index", *VIDEOS, "--start", "2026-01-20T12:00:00Z", "--json")
    with tempfile.TemporaryDirectory() as scratch:
        photos = []
        for video in VIDEOS:
            crops = queries(video, read_rows(video.with_suffix(".tracks.txt")))
            for _, crop in crops[:: len(crops) // ROUNDS][:ROUNDS]:
                cv2.imwrite(str(photo := Path(scratch, f"{len(photos)}.jpg")), crop)
                photos.append(photo)
        for photo in photos[:ROUNDS]:
            with timed("crosscam --help"):
                subprocess.run(command("--help"), capture_output=True, check=True)
            with timed("crosscam search"):
                [found] = crosscam(store, "search", photo, "--json")
        with running_app(store) as port, sync_playwright() as playwright:
            address = f"http://127.0.0.1:{port}"
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            for photo in photos:
                walk(page, address, photo)
            for match in found["matches"]:
                for name in ("crop.jpg", "clip.mp4"):
                    path = f"{address}/sightings/{match['sighting_id']}/{name}"
                    with timed(f"First 20 kB of {name}"), urllib.request.urlopen(path) as reply:
                        reply.read(20_000)
    for name, seconds in waits.items():
        print(f"{name}: median {median(seconds):.2f} s, slowest {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
