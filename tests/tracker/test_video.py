from fractions import Fraction
from itertools import dropwhile

import av
import numpy as np
import pytest

from tests.media import as_frame, write_video
from tracker.clips import BOX_COLOUR, Clip, clip_span, stream_clip, write_clip
from tracker.frames import Frame, Geometry, sample
from tracker.sightings import BOX
from tracker.stream_copy import copy_stream
from tracker.video import UnreadableVideo, VideoFile

FORMS = {
    "clean.mp4": {},
    "Cam2:entrée 入口.mkv": {},
    "raw.264": {"container": "h264"},
    "elementary.dav": {"container": "h264"},
    "late_start.ts": {"times": 8000 + np.arange(40) / 10},
    "raw.265": {"container": "hevc", "codec": "libx265"},
    "late_start.mkv": {"times": 100 + np.arange(40) / 10},
    "old.avi": {"codec": "mpeg4"},
    "reordered.avi": {},
}


def counting_frames(count=40):
    """Frame n is 5n bright on its left, and has a white corner at the top right."""
    noise = np.random.default_rng(0)
    for number in range(count):
        frame = noise.integers(0, 100, (96, 128, 3), np.uint8)
        frame[:, :64], frame[:24, -24:] = 5 * number % 255, 255
        yield frame


def shown_number(pixels):
    return round(pixels[:, 8:40].mean() / 5 + 0.15)


def video_of(folder, content):
    (folder / "video").write_bytes(content)
    return VideoFile(folder / "video")


def assert_found_again(video, seconds, number):
    frames = video.frames_from(seconds, video.seek_table())
    found = next(dropwhile(lambda frame: frame.seconds < seconds - 0.01, frames))
    assert (found.seconds, shown_number(found.pixels())) == (pytest.approx(seconds), number)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_times(tmp_path, name):
    video = VideoFile(write_video(tmp_path / name, counting_frames(), **FORMS[name]))
    assert [frame.seconds for frame in video.frames()] == pytest.approx(np.arange(40) / 10)
    assert (video.frame_count, video.seconds_read, video.losses()) == (40, pytest.approx(4), None)
    assert video.expected_seconds == pytest.approx(4, abs=0.3)
    assert_found_again(video, 2.5, 25)


@pytest.mark.parametrize("name", FORMS)
def test_reading_goes_on_from_a_bookmark_as_if_unbroken(tmp_path, name):
    def summary(frames):
        return [(frame.number, round(frame.seconds, 3), frame.pixels().sum()) for frame in frames]

    first = VideoFile(path := write_video(tmp_path / name, counting_frames(), **FORMS[name]))
    whole, mark = summary(first.frames()), first.bookmark(3.5)
    again = VideoFile(path)
    assert mark.seconds >= 2
    assert summary(again.frames(mark, first.keyframes())) == whole[mark.number - 1 :]
    assert (again.seek_table(), again.losses()) == (first.seek_table(), None)


def test_frames_are_sampled_by_time(tmp_path):
    times = [0, 0.1, 0.2, 0.3, 0.4, 3, 3.1, 3.6]
    video = VideoFile(write_video(tmp_path / "gappy.mp4", counting_frames(8), times=times))
    assert [frame.number for frame in sample(video.frames(), 2)] == [1, 6, 8]


def test_time_runs_on_when_joined_files_restart_their_clock(tmp_path):
    part = write_video(tmp_path / "part.ts", counting_frames()).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    video = VideoFile(tmp_path / "joined.ts")
    assert [frame.seconds for frame in video.frames()] == pytest.approx(np.arange(80) / 10)
    assert_found_again(video, 6.5, 25)


def test_a_raw_stream_that_starts_between_keyframes_is_found_again(tmp_path):
    whole = write_video(tmp_path / "whole.264", counting_frames(), container="h264").read_bytes()
    video = video_of(tmp_path, whole[len(whole) // 8 :])
    last = list(video.frames())[-1]
    assert_found_again(video, last.seconds, 39)


@pytest.mark.parametrize(
    ("stored", "prepare"),
    [
        (lambda frame: np.rot90(frame), lambda stream: stream.set_display_rotation(-90)),
        (
            lambda frame: frame[:, ::2],
            lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(2)),
        ),
    ],
    ids=["rotated", "anamorphic"],
)
def test_pictures_come_out_as_a_player_shows_them(tmp_path, stored, prepare):
    frames = map(stored, counting_frames(3))
    video = VideoFile(write_video(tmp_path / "phone.mp4", frames, prepare=prepare))
    frame = next(video.frames())
    pixels = frame.pixels()
    assert pixels.shape[:2] == (video.height, video.width) == (96, 128)
    assert pixels[:20, -20:].mean() > 240
    corner = frame.pixels((10, 30), np.float32([108, 0, 128, 20]))
    assert corner.shape == (10, 30, 3)
    assert corner.mean() > 240


@pytest.mark.parametrize("form", ["yuv420p", "yuvj420p", "yuv422p", "yuv420p10le", "nv12", "bgr24"])
@pytest.mark.parametrize("space", ["ITU601", "ITU709"])
@pytest.mark.parametrize("levels", ["MPEG", "JPEG"])
def test_colours_are_those_that_were_encoded(form, space, levels):
    colours = np.uint8([[220, 30, 40], [20, 200, 60], [30, 50, 230], [10, 10, 10], [245] * 3])
    picture = av.VideoFrame.from_ndarray(colours[None].repeat(31, 0).repeat(17, 1), "rgb24")
    levels = "JPEG" if "j" in form else levels
    picture = picture.reformat(format=form, dst_colorspace=space, dst_color_range=levels)
    shown = Frame(1, 0, picture, Geometry((31, 85))).pixels()
    assert np.abs(shown[15, 8::17].astype(int) - colours).max() <= 4


def test_a_cut_file_says_what_was_lost(tmp_path):
    whole = write_video(tmp_path / "whole.mkv", counting_frames()).read_bytes()
    video = video_of(tmp_path, whole[: len(whole) // 2])
    assert 5 < len(list(video.frames())) < 30
    assert "of the 4.0 s" in video.losses()


def test_decoding_goes_on_after_damage(tmp_path):
    data = bytearray(write_video(tmp_path / "whole.mp4", counting_frames()).read_bytes())
    middle, size = len(data) * 4 // 10, len(data) // 10
    data[middle : middle + size] = np.random.default_rng(0).bytes(size)
    video = video_of(tmp_path, data)
    assert list(video.frames())[-1].seconds == pytest.approx(3.9)
    assert "damaged" in video.losses()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.mp4", b"", "empty"),
        ("notes.mp4", b"some words", "not a video"),
        ("list.mp4", b"ffconcat version 1.0\nfile real.ts\n", "not a video"),
        ("list.m3u8", b"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nreal.ts\n", "not a video"),
    ],
)
def test_other_files_are_refused(tmp_path, name, content, cause):
    write_video(tmp_path / "real.ts", counting_frames(5))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UnreadableVideo, match=cause):
        VideoFile(tmp_path / name)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_clip_boxes_the_person_only_while_they_are_seen(tmp_path, streamed):
    source = VideoFile(write_video(tmp_path / "source.ts", counting_frames()))
    boxes = np.array([(2.0, 21, [70, 30, 100, 90]), (2.6, 27, [82, 30, 112, 90])], BOX)
    wanted, file = Clip(source, None, clip_span(2.0, 2.6, 2.2), boxes=boxes), tmp_path / "clip.mp4"
    file.write_bytes(b"".join(stream_clip(wanted))) if streamed else write_clip(wanted, file)
    clip = VideoFile(file)
    frames = [frame.pixels().astype(int) for frame in clip.frames()]
    assert len(frames) == 27
    assert shown_number(frames[0]) == 10
    assert np.abs(frames[13][40:80, 76].mean(0) - BOX_COLOUR).max() < 70
    assert frames[0][40:80, 66:].max() < 150


def test_a_blurred_clip_shows_only_the_box_and_no_other_head_in_it():
    pixels = np.random.default_rng(0).choice([0, 255], (480, 640, 1)).repeat(3, 2).astype(np.uint8)
    own, other = (
        np.array([(0, 1, xyxy)], BOX) for xyxy in ([100, 100, 300, 400], [240, 100, 340, 400])
    )
    drawn = Clip(None, None, (0, 1), boxes=own, bystanders=[other]).draw(
        as_frame(1, 0, pixels), 640
    )
    assert drawn[110:390, 110:230].std() > 100
    assert max(drawn[105:170, 245:295].std(), drawn[:, 310:].std(), drawn[:90].std()) < 15


@pytest.mark.parametrize("name", FORMS)
def test_a_stream_copy_holds_the_very_same_pictures(tmp_path, name):
    video = VideoFile(
        write_video(tmp_path / name, counting_frames(80), **FORMS[name] | {"times": None})
    )
    wanted = [f.pixels().tobytes() for f in video.frames() if 5.45 < f.seconds < 6.55]
    path, begins = copy_stream(video, video.seek_table(), (5.5, 6.5), tmp_path / "copy")
    copied = {round(begins + f.seconds, 1): f.pixels().tobytes() for f in VideoFile(path).frames()}
    assert len(copied) < 50
    assert [copied[tenths / 10] for tenths in range(55, 66)] == wanted


def test_a_pause_in_a_recording_is_a_gap(tmp_path):
    times = [*np.arange(10) / 10, *(60 + np.arange(10) / 10)]
    video = VideoFile(write_video(tmp_path / "motion.mkv", counting_frames(20), times=times))
    assert len(list(video.frames())) == 20
    assert video.gaps == [pytest.approx([1, 60])]


def test_a_long_pass_is_clipped_around_its_best_view():
    assert clip_span(100, 400, 250) == (235, 265)
    assert clip_span(100, 400, 399) == (371, 401)
