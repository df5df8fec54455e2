"""A first search by photo, in Chromium, against `streamlit run app/main.py`."""

import http.client
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from benchmarks.common import running_app

FIRST_RUN_MS = 600_000
HOSTILE_NAME = "<b>**door**:red[x]"


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with running_app(tmp_path_factory.mktemp("store")) as port:
        yield port


def edit_first_camera(page, name):
    """The table is a canvas, so it is driven by keyboard: Index, File, then Camera."""
    table = page.get_by_test_id("stDataFrame").first
    expect(table.get_by_test_id("glide-cell-2-0")).to_have_text("door")
    table.click(position={"x": 260, "y": 52})
    expect(table.get_by_test_id("glide-cell-1-0")).to_have_attribute("aria-selected", "true")
    page.keyboard.press("ArrowRight")
    expect(table.get_by_test_id("glide-cell-2-0")).to_have_attribute("aria-selected", "true")
    page.keyboard.press("Enter")
    page.locator("#portal textarea").fill(name)
    page.keyboard.press("Enter")
    expect(table.get_by_test_id("glide-cell-2-0")).to_have_text(name)
    page.wait_for_timeout(1000)  # The table sends its edits after a pause.


def test_from_nothing_to_a_playing_clip(browser, port, footage, photos):
    hosts = set()
    browser.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page = browser.new_page()
    page.goto(f"http://127.0.0.1:{port}")
    page.get_by_role("link", name="Add footage").click()
    expect(page.get_by_text("There is no footage yet")).to_be_visible()

    door, yard = sorted(footage.iterdir())
    page.locator("input[type=file]").set_input_files([door])
    expect(page.get_by_role("button", name="Index 1 file from 1 camera")).to_be_visible()
    edit_first_camera(page, HOSTILE_NAME)
    page.get_by_role("button", name="Index 1 file").click()
    expect(page.get_by_role("heading", name="Recordings")).to_be_visible()
    page.get_by_text("From a folder on the server").click()
    page.get_by_role("textbox", name="Folder or file").fill(f'"{yard}"')
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Index 1 file").click()
    expect(page.get_by_role("textbox", name="Folder or file")).to_be_empty()
    page.close()

    page = browser.new_page()
    page.goto(f"http://127.0.0.1:{port}/footage")
    ready = "14 s of footage from 2 cameras, with 4 sightings"
    expect(page.get_by_text(ready)).to_be_visible(timeout=FIRST_RUN_MS)

    page.get_by_role("link", name="Search").click()
    expect(page.get_by_text("use a photo from the same day")).to_be_visible()
    page.locator("input[type=file]").set_input_files(photos / "street.jpg")
    page.get_by_role("button", name="Pick 1").click()
    cards = page.locator(".card")
    expect(cards).to_have_count(2)
    expect(cards.filter(has_text=HOSTILE_NAME)).to_contain_text("14:05:00 to 14:05:01 CET")
    expect(cards.filter(has_text="yard")).to_contain_text("14:10:05 to 14:10:06 CET")
    expect(cards.first).to_contain_text("Strong match")
    expect(page.get_by_text("Searched 14 s of footage from 2 cameras")).to_be_visible()
    page.wait_for_function("[...document.images].every(image => image.naturalWidth > 0)")

    page.get_by_role("combobox", name="Cameras").click()
    page.get_by_role("option", name="yard").click()
    page.keyboard.press("Escape")
    expect(cards).to_have_count(1)

    page.get_by_role("button", name="Play clip").click()
    page.wait_for_function("document.querySelector('video')?.currentTime > 0.5")
    page.get_by_role("dialog").get_by_role("button", name="Close").click()
    page.get_by_text("Show weak matches too", exact=True).click()
    expect(cards).to_have_count(2)
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert hosts - {None} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/", {}, 200),
        ("/", {"Host": "localhost:1234"}, 200),
        ("/", {"Host": "rebound.example"}, 403),
        ("/sightings/1/crop.jpg", {"Origin": "http://other.example"}, 403),
        ("/", {"X-Forwarded-For": "192.0.2.1"}, 403),
        (f"/sightings/{10**30}/clip.mp4", {}, 404),
    ],
)
def test_only_the_local_browser_is_served(port, path, headers, status):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path, headers=headers)
    assert connection.getresponse().status == status
    connection.close()
