import shutil
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from reid.errors import ModelError
from tests import media
from tracker.boxes import iou
from tracker.detection import calibration
from tracker.detection.choice import DETR, _ultralytics, choose_detector
from tracker.detection.detector import Detector
from tracker.frames import sample
from tracker.mosaic import Mosaic
from tracker.video import VideoFile

TRUTH = np.array(list(media.PEOPLE.values()), np.float32)


@pytest.fixture
def offline():
    """Variables that send every download to a loopback port which refuses it."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        yield {"HTTPS_PROXY": proxy, "https_proxy": proxy, "NO_PROXY": "", "no_proxy": ""}


@pytest.fixture(scope="module")
def detr(models):
    return Detector(choose_detector(DETR, models.options), models.options, 640)


def assert_finds_the_people(detector):
    photo = media.street_photo()
    frames = [media.as_frame(1, 0, pixels) for pixels in (photo, media.empty_scene())]
    for found in (
        *detector.detect_in_frames(frames[:1], 0.45),
        detector.detect_in_photo(photo, 0.45),
    ):
        assert 3 <= len(found) <= 5
        assert iou(TRUTH, found.xyxy).max(1).min() > 0.8
    assert len(detector.detect_in_frames(frames[1:], 0.2)[0]) == 0


def test_the_default_detector_finds_the_people(models):
    assert_finds_the_people(models.detector())


@pytest.mark.parametrize("design", ["yolo11n.yaml", "yolo26n.yaml"])
def test_boxes_are_decoded_as_ultralytics_does(models, tmp_path, design):
    yolo = _ultralytics(models.options)
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    model, images = DetectionModel(design, nc=1, verbose=False), torch.rand(2, 3, 64, 96)
    model.names, head = {0: "person"}, model.model[-1]
    for layer in model.modules():
        layer.momentum = 1.0
    model.train()(images)  # Otherwise its norms leave every cell with the same box.
    torch.save({"model": model}, tmp_path / "random.pt")
    with torch.no_grad():
        raw, head.xyxy = model.eval()(images)[1], True
        raw = raw.get("one2one" if head.end2end else "one2many", raw)
        expected = head._inference(raw).transpose(1, 2)
        found = yolo.YoloPeople(tmp_path / "random.pt").eval()(255 * images)
    assert found.numpy() == pytest.approx(expected.numpy(), abs=0.1)


def test_detr_finds_the_people(detr):
    assert_finds_the_people(detr)


@pytest.mark.parametrize("height", [90, 300], ids=["at its own scale", "shrunk"])
@pytest.mark.usefixtures("shared")
def test_a_mosaic_gives_the_boxes_of_the_whole_frame(models, height):
    detector = models.detector()
    pixels = next(media.walk("pale", 1, height))
    pixels[:, 320:] = next(media.walk("dark", 1, 100))[:, :320]
    frame = media.as_frame(1, 0, pixels)
    [whole] = detector.detect_in_frames([frame], 0.45)
    people, wanted = whole.xyxy * np.float32([1 / 4, 88 / 360] * 2), np.zeros((88, 160), bool)
    for left, top, right, bottom in people.astype(int):
        wanted[top - 3 : bottom + 3, left - 5 : right + 5] = True
    found = Mosaic(wanted, detector, people).detect(frame, 0.45)
    assert len(found) == len(whole) == 2
    assert iou(whole.xyxy, found.xyxy).max(1).min() > 0.8


def test_a_mosaic_does_not_pass_off_half_a_person_as_a_whole_one(models):
    frame, wanted = media.as_frame(1, 0, next(media.walk("pale", 1))), np.zeros((88, 160), bool)
    wanted[5:50, 5:50] = True
    assert Mosaic(wanted, models.detector()).detect(frame, 0.2) is None


def test_int8_agrees_with_the_reference_on_footage_it_was_not_calibrated_on(models, shared):
    video = VideoFile(shared / "footage/pets09/view1.mp4")
    frames = np.stack([frame.pixels((480, 640)) for frame in sample(video.frames(), 0.1)])
    choice = choose_detector(models.settings.detector.model, models.options)
    reference, int8 = (
        Detector(choice, replace(models.options, device=device), 640).runner
        for device in ("reference", "cpu")
    )
    assert "int8" in int8.description
    assert calibration.agreement(list(reference(frames)), list(int8(frames))) >= 0.97


def test_the_check_rejects_a_model_that_loses_people():
    both = np.array([[0, 0, 10, 30, 0.9], [50, 0, 60, 30, 0.9]], np.float32)
    assert calibration.agrees([both], [both])
    assert not calibration.agrees([both], [both[:1]])


@pytest.mark.usefixtures("detr")
def test_detr_stands_in_until_yolo_is_supplied(models, crosscam, offline, tmp_path):
    cache = tmp_path / "cache"
    (cache / "detectors").mkdir(parents=True)
    for kept in ("openvino", "detectors/detr-resnet-50"):
        (models.options.cache_folder / kept).mkdir(exist_ok=True)
        (cache / kept).symlink_to(models.options.cache_folder / kept)
    variables = offline | {"CROSSCAM_CACHE_DIR": cache, "CROSSCAM_DETECTOR__MODEL": "yolo11n.pt"}

    report = crosscam("doctor", **variables).stdout
    assert f"warning  {DETR}" in report
    assert "slower" in report
    assert str(cache / "detectors" / "yolo11n.pt") in report

    if (yolo := Path(models.settings.detector.model)).is_file():
        shutil.copy(yolo, cache / "detectors" / "yolo11n.pt")
        assert "ok       yolo11n" in crosscam("doctor", **variables).stdout


def test_with_no_detector_the_message_says_what_to_put_where(
    models, crosscam, offline, footage, tmp_path
):
    models.encoder()
    (tmp_path / "openvino").symlink_to(models.options.cache_folder / "openvino")
    variables = offline | {"CROSSCAM_CACHE_DIR": tmp_path, "CROSSCAM_DETECTOR__MODEL": "yolo11n.pt"}
    done = crosscam("index", footage, status=1, **variables)
    assert f"save it as {tmp_path / 'detectors' / 'yolo11n.pt'}" in done.stderr


def test_a_wrong_detector_gets_a_clear_message(models, tmp_path):
    with pytest.raises(ModelError, match="does not exist"):
        choose_detector(str(tmp_path / "mine.pt"), models.options)
    with pytest.raises(ModelError, match="publishes no model named yolo0"):
        choose_detector("yolo0", models.options)
    (tmp_path / "mine.pt").write_text("not weights")
    with pytest.raises(ModelError, match="not an Ultralytics model"):
        choose_detector(str(tmp_path / "mine.pt"), models.options).network.build()
