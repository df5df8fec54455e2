"""The yardstick's awkward videos and photos, through the command line and through upload."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, expect, sync_playwright
from sqlalchemy import select

from benchmarks.common import FOOTAGE, SHARED, crosscam, running_app
from benchmarks.crashes import cover
from storage.media import sha256_of
from storage.schema import Job, JobStatus, Sighting
from storage.store import Store
from tracker.sightings import BOX, Boxes

CLEAN, CLEAN_PHOTO = "clean.mp4", "photo_clean.jpg"
OUTCOMES = {JobStatus.partial: "partial", JobStatus.refused: "refuse"}


def indexed(folder: Path) -> dict[str, tuple[Job, list[Boxes]]]:
    with closing(Store(folder)) as store, store.database.read() as session:
        own = select(Sighting.boxes)
        return {
            job.file_name: (
                job,
                [
                    np.frombuffer(packed, BOX)
                    for packed in session.scalars(own.filter_by(recording_id=job.recording_id))
                ],
            )
            for job in session.scalars(select(Job))
        }


def outcome(job: Job, found: list[Boxes], clean: list[Boxes]) -> str:
    """It is the same if each sighting of either file has its like in the other, for 80% of it."""
    if job.status in OUTCOMES:
        return OUTCOMES[job.status] if job.message else "unexplained"
    pairs = [(boxes, found) for boxes in clean] + [(boxes, clean) for boxes in found]
    least = min((cover(boxes, others) > 0).mean() for boxes, others in pairs)
    return "same" if least >= 0.8 else f"{len(found)} sightings for {len(clean)}, {least:.0%} alike"


def in_distinct_sets(videos: list[Path]) -> list[list[Path]]:
    """Files with the same bytes need stores of their own, or they would be duplicates."""
    seen, sets = Counter(), [[] for _ in videos]
    for video in videos:
        sets[seen[sha256 := sha256_of(video)]].append(video)
        seen[sha256] += 1
    return [*filter(None, sets)]


def upload_videos(page: Page, port: int, videos: list[Path]) -> dict[str, str]:
    """Return the outcomes of those that are refused at once."""
    page.goto(f"http://127.0.0.1:{port}/footage")
    page.locator("input[type=file]").set_input_files(videos)
    expect(page.get_by_text("Loading the models")).to_be_hidden()
    expect(page.locator(".uploader .status")).to_be_empty()
    page.wait_for_timeout(5000)  # The table is drawn again once the last file has arrived.
    expect(button := page.get_by_role("button", name="Index ")).to_be_visible()
    said = "".join(page.get_by_role("alert").all_inner_texts())
    button.click()
    expect(page.get_by_text("Ready to search")).to_be_visible(timeout=600_000)
    return {video.name: "refuse" for video in videos if f"{video.name} cannot be read" in said}


def upload_photo(page: Page, port: int, photo: Path) -> str:
    page.goto(f"http://127.0.0.1:{port}/?weak=true")
    page.locator("input[type=file]").set_input_files(photo)
    refusal, best = page.get_by_text(f"{photo.name} cannot be read"), page.locator(".card img")
    expect(refusal.or_(best).first).to_be_visible()
    return "refuse" if refusal.count() else best.first.get_attribute("src")


def by_command(scratch: Path, videos: list[Path], photos: list[Path]) -> dict[str, str]:
    jobs = {}
    for number, some in enumerate(in_distinct_sets(videos)):
        crosscam(scratch / f"command{number}", "index", *some, "--json", check=False)
        jobs |= indexed(scratch / f"command{number}")
    crosscam(store := scratch / "photos", "index", videos[0], "--json")
    lines = crosscam(store, "search", *photos, "--each", "--all", "--json", check=False)
    best = {
        photo.name: line["matches"][0]["sighting_id"] if line["matches"] else "refuse"
        for photo, line in zip(photos, lines, strict=True)
    }
    return judged(jobs, best)


def by_upload(scratch: Path, videos: list[Path], photos: list[Path]) -> dict[str, str]:
    jobs, refused = {}, {}
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for number, some in enumerate(in_distinct_sets(videos)):
            with running_app(scratch / f"upload{number}") as port:
                refused |= upload_videos(page, port, some)
            jobs |= indexed(scratch / f"upload{number}")
        with running_app(scratch / "photos") as port:
            best = {photo.name: upload_photo(page, port, photo) for photo in photos}
    return refused | judged(jobs, best)


def judged(jobs: dict[str, tuple[Job, list[Boxes]]], best: dict[str, object]) -> dict[str, str]:
    outcomes = {name: outcome(*job, jobs[CLEAN][1]) for name, job in jobs.items()}
    names = {best[CLEAN_PHOTO]: "same", "refuse": "refuse"}
    return outcomes | {name: names.get(match, "another person") for name, match in best.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch, writer = Path(name), SHARED / "yardstick/awkward.py"
        forms = scratch / "forms"
        subprocess.run([sys.executable, writer, FOOTAGE / "pets09/view1.mp4", forms], check=True)
        expected = json.loads((forms / "expected.json").read_text("utf-8"))
        photos = [forms / name for name in expected if name.startswith("photo")]
        videos = [forms / name for name in expected if not name.startswith("photo")]
        for way in (by_command, by_upload):
            found = way(scratch, videos, photos)
            wrong = {
                name: found.get(name) for name in expected if found.get(name) != expected[name]
            }
            print(f"{way.__name__}: {len(expected) - len(wrong)} of {len(expected)}", wrong or "")


if __name__ == "__main__":
    main()
