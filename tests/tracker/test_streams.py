import threading
import time
from itertools import islice
from urllib.parse import unquote, urlsplit

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import media
from tracker.frames import Geometry, sample, slot_of
from tracker.live import backlog as backlog_module
from tracker.live.address import BadAddress, parse
from tracker.live.backlog import Backlog
from tracker.live.connection import CodedPicture, Coding, _steady, connect
from tracker.live.origin import with_origins
from tracker.live.recorder import Recorder
from tracker.live.segmented import SegmentedVideo
from tracker.live.turns import Turns
from tracker.pipeline import track_live
from tracker.tuning import Tuning


@given(st.text(min_size=1, max_size=8), st.booleans())
def test_any_password_reaches_the_camera_and_is_never_shown(noise, is_given_apart):
    password, place = f"Qq{noise}Zz", "10.0.0.7:554/ch1?x=1"
    typed = (
        (f"rtsp://{place}", "admin", password)
        if is_given_apart
        else (f"rtsp://admin:{password}@{place}",)
    )
    url = parse(parse(*typed).to_store())
    readings = [urlsplit(reading) for reading in url.readings()]
    assert {(each.hostname, each.path) for each in readings} == {("10.0.0.7", "/ch1")}
    assert password in [unquote(each.password) for each in readings]
    assert str(url) == "rtsp://admin:***@10.0.0.7:554/ch1?***"
    assert "Qq" not in repr(url)


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        (" RTSP://cam.local/live ", "rtsp://cam.local/live"),
        ("rtsp://a:b@10.0.0.1/user=a_password=Pa@ss1", "rtsp://a:***@10.0.0.1/user=***"),
        ("rtsp://a:1234/x=y@10.0.0.1/s", "rtsp://a:***@10.0.0.1/s"),
        ("http://[::1]:80/video?pwd=a@b", "http://[::1]:80/video?***"),
        ("rtsps://10.0.0.1:7441/Ab3dEf6hIj9lMn2p", "rtsps://10.0.0.1:7441/***"),
    ],
)
def test_secrets_in_the_path_are_hidden_too(typed, shown):
    assert str(parse(typed)) == shown


@pytest.mark.parametrize(
    "typed", ["ftp://a:secret@h/", "rtsp://a:secret@", "rtsp://a:secret@cam/s?u=me@example.org"]
)
def test_a_bad_address_is_refused_without_being_repeated(typed):
    with pytest.raises(BadAddress) as refusal:
        parse(typed)
    assert "secret" not in str(refusal.value)


def arriving(stamps, interval):
    return (CodedPicture(b"", s, n == 0, 1000 + n * interval) for n, s in enumerate(stamps))


@pytest.mark.parametrize(
    ("stamps", "interval", "wanted"),
    [
        ([0, 2, 1, 0.5, 1.5, 4, 3, 2.5, 3.5], 0.5, [0, 2, 1, 0.5, 1.5, 4, 3, 2.5, 3.5]),
        ([50, 50.1, 0, 0.1], 0.1, [50, 50.1, 50.2, 50.3]),
        ([0, 0.1, 900, 900.1], 0.1, [0, 0.1, 0.2, 0.3]),
    ],
)
def test_a_clock_that_is_set_is_told_from_reordered_pictures(stamps, interval, wanted):
    assert [p.seconds for p in _steady(arriving(stamps, interval))] == pytest.approx(wanted)


def test_an_opening_burst_and_a_stall_do_not_shift_the_times():
    arrivals = [max(1002, 1000 + n / 10) if not 50 < n < 70 else 1007 for n in range(100)]
    pictures = (CodedPicture(b"", n / 10, n == 0, at) for n, at in enumerate(arrivals))
    assert [origin for _, origin in with_origins(pictures)] == pytest.approx([1000] * 100)


@pytest.fixture(scope="module")
def coded(tmp_path_factory):
    """Twelve seconds with a keyframe in each, and pictures out of order."""
    frames = (np.full((64, 96, 3), 2 * number, np.uint8) for number in range(120))
    no_cuts = lambda stream: stream.options.update(sc_threshold="0")  # noqa: E731
    path = media.write_video(tmp_path_factory.mktemp("coded") / "a.mp4", frames, prepare=no_cuts)
    with av.open(path) as file:
        stream = file.streams.video[0]
        packets = [packet for packet in file.demux(stream) if packet.size]
        pictures = [
            CodedPicture(bytes(p), float(p.pts * p.time_base), p.is_keyframe, 0) for p in packets
        ]
        yield path, stream, pictures


@pytest.mark.parametrize(("turn_seconds", "least"), [(0.1, 55), (0.7, 15), (1.8, 6), (5.9, 2)])
def test_slower_turns_give_fewer_frames_and_never_old_ones(coded, monkeypatch, turn_seconds, least):
    _, stream, pictures = coded
    backlog, delays = Backlog(Coding("h264", stream.codec_context.extradata), 5), []
    decoder, dropped = backlog_module.decoder_for(backlog._coding), 0
    for number, picture in enumerate(pictures, 1):
        monkeypatch.setattr(backlog_module.time, "monotonic", lambda now=number / 10: now)
        backlog.put(picture)
        if number % round(10 * turn_seconds) == 0 and (due := backlog._next_due(decoder)):
            delays.append(number / 10 - due.pts / 90_000)
            skipped, waiting = backlog.tally()
            dropped += skipped
            slots = {slot_of(each.seconds, 5) for each in pictures[:number]}
            assert len(delays) + dropped + waiting == len(slots)
    assert len(delays) >= least
    assert max(delays) < 1
    assert bool(dropped) == (turn_seconds > 0.2)


@pytest.mark.parametrize(
    ("settings", "skips"), [("bframes=0", True), ("bframes=2", False), ("intra-refresh=1", False)]
)
def test_pictures_that_nothing_needs_are_not_decoded(tmp_path, monkeypatch, settings, skips):
    scene = (
        np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    )
    options = {"x264-params": f"scenecut=0:bframes=0:b-adapt=0:{settings}"}
    frames = (np.roll(scene, number, 1) for number in range(60))
    path = media.write_video(
        tmp_path / "a.mp4", frames, prepare=lambda s: s.options.update(options)
    )
    with av.open(path) as file:
        whole = {round(frame.time, 2): frame.to_ndarray() for frame in file.decode(video=0)}
    decoded, as_packet = [], backlog_module.as_packet
    monkeypatch.setattr(backlog_module, "as_packet", lambda p: decoded.append(p) or as_packet(p))
    with av.open(path) as file:
        backlog = Backlog(Coding("h264", file.streams.video[0].codec_context.extradata), 2)
        decoder, taken = backlog_module.decoder_for(backlog._coding), {}
        for p in filter(lambda packet: packet.size, file.demux(video=0)):
            backlog.put(CodedPicture(bytes(p), float(p.pts * p.time_base), p.is_keyframe, 0))
            if backlog._has_work() and (due := backlog._next_due(decoder)):
                taken[round(due.pts / 90_000, 2)] = due.to_ndarray()
    assert list(taken) == [slot / 2 for slot in range(12)]
    assert all(np.array_equal(pixels, whole[seconds]) for seconds, pixels in taken.items())
    assert (len(decoded) < 45) == skips


def test_a_busy_camera_cannot_take_another_turn_before_those_who_wait():
    turns, order = Turns(1), []

    def camera(name):
        for _ in range(5):
            with turns.take():
                order.append(name)
                time.sleep(0.02)

    threads = [threading.Thread(target=camera, args=(name,)) for name in "abcdef"]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert set(order[:12]) == set("abcdef")


def recorded(coded, folder, has_room):
    recorder = Recorder(coded[1], folder, has_room)
    for picture in coded[2]:
        recorder.write(picture)
    recorder.close()
    return recorder


def test_segments_hold_the_cameras_own_pictures_and_read_as_one_video(coded, tmp_path):
    segments = recorded(coded, tmp_path, lambda: True).segments
    assert [(s.start, s.end) for s in segments] == [(0, 10), (10, 11.9)]
    video = SegmentedVideo([(s.start, s.path) for s in segments], ".ts", Geometry((64, 96)))
    frames = [frame for frame in video.frames_from(8.5, None) if frame.seconds > 8.45]
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(85, 120) / 10)
    with av.open(coded[0]) as source:
        for frame, own in zip(frames, islice(source.decode(), 85, None), strict=True):
            assert np.array_equal(frame.picture.to_ndarray(), own.to_ndarray())


def test_recording_pauses_on_a_full_disk_and_resumes_at_a_keyframe(coded, tmp_path):
    (tmp_path / "00001000.ts").symlink_to("/dev/full")
    rooms = iter([False, True, True])
    recorder = recorded(coded, tmp_path, lambda: next(rooms))
    assert (recorder.problem, recorder.segments[-1].start) == (None, 2)
    with av.open(recorder.segments[-1].path) as segment:
        assert len(list(segment.decode())) == 100


def test_a_replayed_file_goes_round_in_real_time(tmp_path):
    path, began = media.write_video(tmp_path / "a.mp4", media.pause(0.5)), time.monotonic()
    with connect(path, threading.Event()) as connection:
        seconds = sorted(picture.seconds for picture in islice(connection.pictures, 10))
    assert seconds == pytest.approx(np.arange(10) / 10)
    assert time.monotonic() - began >= 0.9


def live_steps(models, scenes, masks=()):
    frames = sample((media.as_frame(n, n / 10, scene) for n, scene in enumerate(scenes)), 5)
    return list(
        track_live(frames, models.detector(), models.encoder(), Tuning(5, 0.45, 2, True), masks)
    )


def test_someone_is_reported_while_in_view_and_ends_as_the_same_sighting(models):
    steps = live_steps(models, [*media.walk("dark", 2), *media.pause(4)])
    first = next(step for step in steps if step.unfinished)
    [ended] = [sighting for step in steps for sighting in step.ended]
    assert first.frame.seconds == pytest.approx(0.4)
    assert first.unfinished[0].key == first.in_view[0][0] == ended.key
    assert (ended.start, ended.end) == pytest.approx((0, 1.8))


def test_people_in_a_mask_are_ignored(models):
    steps = live_steps(models, media.walk("dark", 3), [[0, 0, 0.35, 1]])
    [sighting] = steps[-1].ended
    assert 1.1 < sighting.start < 1.9
