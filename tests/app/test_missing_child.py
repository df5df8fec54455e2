"""The operator's job in Chromium: from a group photo, or none, to an alert on another camera."""

import re

from playwright.sync_api import expect

from benchmarks.common import free_port, running_app
from tests import cameras, media
from tests.app.test_theft import choose, press
from tests.cameras import Publisher

COUNT_TONES = """
    const start = OscillatorNode.prototype.start;
    OscillatorNode.prototype.start = function (at) { window.tones = true; start.call(this, at); };
"""


def together(seconds):
    for child, adult in zip(media.walk("pale", seconds), media.walk("dark", seconds), strict=True):
        child[:, 240:] = (child[:, 240:] == 130) * adult[:, 100:500] + (
            child[:, 240:] != 130
        ) * child[:, 240:]
        yield child


def add_camera(page, name, address):
    page.get_by_label("Name of the camera").fill(name)
    page.get_by_label("Address", exact=True).fill(address)
    page.get_by_label("User name").fill(cameras.USER)
    page.get_by_label("Password", exact=True).fill(cameras.PASSWORD)


def test_from_a_group_photo_to_an_alert(shared, browser, rtsp_server, crosscam, photos, tmp_path):
    server, store = rtsp_server().start(), tmp_path / "store"
    empty = media.write_video(tmp_path / "empty.mp4", media.pause(1))
    walk = list(together(3))
    visit = media.write_video(tmp_path / "visit.mp4", [*walk, *walk[::-1]])
    shop = media.write_video(tmp_path / "shop.mp4", media.as_another_camera(media.walk("pale", 3)))
    entrance, toys = Publisher(server, "entrance", visit), Publisher(server, "toys", empty)
    crosscam("camera", "add", "Toys <b>", server.url("toys"), CROSSCAM_DATA_DIR=store)
    crosscam(
        "camera", "add", "Car park", f"rtsp://127.0.0.1:{free_port()}/a", CROSSCAM_DATA_DIR=store
    )
    page = browser.new_page()
    page.add_init_script(COUNT_TONES)
    tiles, cards = page.locator(".tile"), page.locator(".card")
    tray, dialog = page.locator(".tray"), page.get_by_role("dialog")
    with running_app(store) as port:
        page.goto(f"http://127.0.0.1:{port}/cameras")
        page.get_by_text("Add a live camera").click()
        add_camera(page, "Entrance", f"rtsp://127.0.0.1:{server.port}/entrance")
        press(page, "Test")
        expect(page.get_by_text("It works: 640 x 360, h264.")).to_be_visible()
        press(page, "Add the camera")
        expect(page.get_by_text("Entrance is set up")).to_be_visible()

        page.get_by_role("link", name="Live").click()
        expect(tiles.filter(has_text="Car park")).to_contain_text("Down: it refuses the connection")
        expect(tiles.filter(has_text="Toys <b>")).to_contain_text(re.compile(r"Live, .* frames/s"))
        people = tiles.filter(has_text="Entrance").get_by_role("button", name="Person")
        expect(people).to_have_count(2)
        people.first.dispatch_event("pointerdown")
        press(dialog, "Search")
        expect(page.get_by_text(re.compile(r"Last seen: Entrance, \d s ago"))).to_be_visible()
        entrance.files[0] = empty

        page.locator("input[type=file]").set_input_files(photos / "street.jpg")
        press(page, "Pick 1")
        expect(cards.first).to_contain_text(re.compile("Entrance.*Strong match"))
        page.get_by_text("Down or paused now: 1 camera").click()
        expect(page.get_by_role("row", name="Car park")).to_contain_text("down now")
        press(page, "Watch for them")
        dialog.get_by_label("Name of the watch").fill("Missing *child*")
        press(dialog, "Start watching")
        alerts = tray.locator(".alert")
        expect(alerts.first).to_contain_text(re.compile(r"Missing \*child\*.*Entrance"))
        press(cards.first, "Route")
        expect(page.get_by_text("Close by for")).to_be_visible()
        press(alerts.first, "Acknowledge")

        page.get_by_role("link", name="People").click()
        choose(page, "Cameras", "Entrance")
        expect(cards).to_have_count(2)
        expect(alerts).to_have_count(0)
        page.evaluate("window.tones = false")
        toys.files[0] = shop
        expect(alerts.first).to_contain_text("Toys <b>")
        toys.files[0] = empty
        page.wait_for_function("window.tones && document.querySelector('.alert img').naturalWidth")
        press(alerts.first, "Clip")
        page.wait_for_function("document.querySelector('video')?.currentTime > 0.3")
        press(dialog, "Close")
        press(alerts.last, "Dismiss")
        page.get_by_role("link", name="Search").click()
        expect(page.get_by_text(re.compile(r"Last seen: Toys <b>, \d+ s ago"))).to_be_visible()
        page.get_by_role("link", name="Watches").click()
        expect(cards.last).to_contain_text("Acknowledged by web:")
        press(page, "End")
        expect(page.get_by_text("Ended 20")).to_be_visible()
        page.get_by_role("link", name="Playback").click()
        page.wait_for_function("document.querySelector('video')?.currentTime > 0.2")
        assert "w#rd" not in page.content()
