"""The investigator's job in Chromium: DVR exports with one wrong clock, to a verified export."""

import json
import re
import shutil
import zipfile

import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.common import running_app
from tracker.video import VideoFile

SCENES = {"OneLeaveShopReenter1": "1411", "EnterExitCrossingPaths1": "1412"}
# The front camera's clock is a day behind, so at first nobody can be linked across the two.
CAMERAS = {"cor": ("corridor", "20260131"), "front": ("front", "20260130")}
PALE_JUMPER = 7.5, (198, 92, 242, 206)
"""When and where he leaves the shop, in the corridor's first scene."""


@pytest.fixture
def exports(shared, tmp_path):
    for view, (camera, day) in CAMERAS.items():
        (folder := tmp_path / "exports" / camera).mkdir(parents=True)
        for scene, minute in SCENES.items():
            shutil.copy(
                shared / f"footage/caviar/{scene}{view}.mpg", folder / f"{day}_{minute}00.mpg"
            )
    return tmp_path / "exports"


def choose(page, label, option):
    page.get_by_role("combobox", name=label).first.click()
    page.get_by_role("option", name=option).click()
    page.keyboard.press("Escape")


def press(within, name):
    within.get_by_role("button", name=name).first.click()


def import_folder(page, folder):
    page.get_by_role("link", name="Add footage").click()
    page.get_by_text("From a folder on the server").click()
    page.get_by_role("textbox", name="Folder or file").fill(str(folder))
    page.keyboard.press("Enter")
    press(page, "Index 4 files from 2 cameras")
    expect(page.get_by_text("Ready to search")).to_be_visible(timeout=600_000)


def correct_front_clock(page, plan):
    page.get_by_role("link", name="Cameras").click()
    choose(page, "Camera", "front")
    expect(page.get_by_text("2026-01-30 14:11:00 CET (file name)")).to_be_visible()
    expect(page.get_by_label("This frame is really")).to_have_count(1)
    page.get_by_label("This frame is really").fill("2026-01-31 14:11:00")
    press(page, "Correct the time")
    expect(page.get_by_text("This frame: 2026-01-31 14:11:00 CET")).to_be_visible()
    page.get_by_role("tab", name="Floor plan").click()
    expect(page.get_by_text("Upload a floor plan and place")).to_be_visible()
    page.locator("input[type=file]").set_input_files(plan)
    page.get_by_alt_text("The floor plan").click(position={"x": 100, "y": 100})
    expect(page.locator(".pin")).to_have_text("front")


def test_from_exports_to_a_verified_zip(browser, exports, crosscam, tmp_path):
    seconds, box = PALE_JUMPER
    frames = VideoFile(exports / "corridor/20260131_141100.mpg").frames()
    frame = next(frame for frame in frames if frame.seconds >= seconds)
    Image.fromarray(frame.pixels()).crop(box).save(tmp_path / "suspect.png")
    Image.new("RGB", (800, 300), "white").save(tmp_path / "plan.png")
    page, store = browser.new_page(), tmp_path / "store"
    cards, dialog = page.locator(".card"), page.get_by_role("dialog")
    with running_app(store) as port:
        page.goto(f"http://127.0.0.1:{port}")
        import_folder(page, exports)
        page.get_by_role("link", name="People").click()
        expect(cards.filter(has_text="front").first).to_contain_text("Fri 30 Jan")
        correct_front_clock(page, tmp_path / "plan.png")

        page.get_by_role("link", name="Search").click()
        expect(page.get_by_text("use a photo from the same day")).to_be_visible()
        page.locator("input[type=file]").set_input_files(tmp_path / "suspect.png")
        expect(cards.first).to_contain_text(re.compile(r"corridor.*14:11:0\d to .*Strong match"))
        press(cards.first, "Compare")
        expect(dialog.locator(".compare img")).to_have_count(4)
        press(dialog, "Close")
        press(cards.first, "Confirm")
        expect(page.get_by_text("1 confirmed")).to_be_visible()

        page.get_by_text("Show weak matches too", exact=True).click()
        choose(page, "Cameras", "front")
        expect(cards.filter(has_text="corridor")).to_have_count(0)
        press(cards.last, "Reject")
        expect(page.get_by_text("Rejected sighting")).to_be_visible()
        in_front = cards.filter(has_text=re.compile(r"Sat 31 Jan 2026\s*14:11:0[3-9] to")).first
        press(in_front, "Play clip")
        page.wait_for_function("document.querySelector('video')?.currentTime > 0.5")
        press(dialog, "Close")
        press(in_front, "Confirm")
        expect(page.get_by_text("2 confirmed")).to_be_visible()

        press(cards.first, "Route")
        expect(page.get_by_role("heading", name="Route of person")).to_be_visible()
        page.go_back()
        expect(page.get_by_text("2 confirmed", exact=True)).to_be_visible()
        page.goto(page.url)
        expect(page.get_by_text("Photos are not kept")).to_be_visible()
        press(page, "Show their route")
        expect(page.get_by_text("on 2 cameras, 2 confirmed")).to_be_visible()
        expect(page.locator(".lane .seen.confirmed")).to_have_count(2)
        expect(page.locator(".pin.visited")).to_contain_text("front")
        press(page, "Save the confirmed to a case")
        dialog.get_by_label("Name of the case").fill("**Theft** <i>")
        dialog.get_by_label("Note").fill("Leaves the shop.")
        press(dialog, "Save 2 sightings")
        expect(page.get_by_text("Saved 2 sightings to **Theft** <i>.")).to_be_visible()

        page.get_by_role("link", name="Playback").click()
        page.wait_for_function("document.querySelector('video')?.currentTime > 0.2")
        press(page, "Later")
        expect(page.get_by_text("corridor, from 2026-01-31 14:12:00 CET")).to_be_visible()
        press(cards.first, "Search")
        expect(page.get_by_text("Searching for the person in sighting")).to_be_visible()

        page.get_by_role("link", name="Cases").click()
        press(page, "Export")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download export 1").click()
        download.value.save_as(zipped := tmp_path / "case.zip")
        shown = page.locator(".facts code").inner_text()
    crosscam("verify", zipped, CROSSCAM_DATA_DIR=store)
    crosscam("verify", zipped, "--sha256", shown)
    facts = json.loads(zipfile.ZipFile(zipped).read("manifest.json"))
    assert {c["name"]: c["clock_offset_seconds"] for c in facts["cameras"]} == {
        "corridor": 0,
        "front": 86400,
    }
    assert all(
        s["confirmed_by"] and s["start"].startswith("2026-01-31T14:11") for s in facts["sightings"]
    )
