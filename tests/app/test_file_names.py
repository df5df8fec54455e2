from datetime import datetime
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.services.file_names import group_into_cameras, start_in_name


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("ch01_20260131140500", "2026-01-31T14:05:00"),
        ("NVR_ch3_main_20260131140500_20260131150000", "2026-01-31T14:05:00"),
        ("10.0.0.64_01_20260131140500123", "2026-01-31T14:05:00.123000"),
        ("Camera 2 2026-01-31 14.05.00", "2026-01-31T14:05:00"),
        ("Recording 2026-01-31 at 2.05.00 PM", "2026-01-31T14:05:00"),
        ("door_2026-01-31_12-05-00_AM", "2026-01-31T00:05:00"),
        ("door-20260131T140500Z", "2026-01-31T14:05:00+00:00"),
        ("door-20260131T140500+0200", "2026-01-31T14:05:00+02:00"),
        ("door-2026-01-31T14:05:00-05:00", "2026-01-31T14:05:00-05:00"),
        ("door-2026-01-31T14:05:00.250Z", "2026-01-31T14:05:00.250000+00:00"),
        ("door_20260131_140500-150000", "2026-01-31T14:05:00"),
        ("door_01-02-2026_14-05-00", None),
        ("door_20261331140500", None),
        ("door_2026-01-31", None),
        ("VID_20260131_0001", None),
    ],
)
def test_start_times_in_names(stem, expected):
    start = start_in_name(stem)
    assert (start and start.isoformat()) == expected


@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2099, 1, 1)),
    st.sampled_from(["%Y%m%d%H%M%S", "%Y%m%d_%H%M%S", "%Y-%m-%d %H.%M.%S", "%Y-%m-%d-%H-%M-%S"]),
)
def test_any_written_time_reads_back(moment, form):
    assert start_in_name(f"ch07_{moment:{form}}_main") == moment.replace(microsecond=0)


@pytest.mark.parametrize(
    "cameras",
    [
        {"view1.mp4": "view1", "view6.mp4": "view6"},
        {"ch01_20260131140500.mp4": "ch01", "20260131150500_ch01.mp4": "ch01"},
        {"shop_ch1_main_001.dav": "shop_ch1", "garage_ch1_main_001.dav": "garage_ch1"},
        {"D01_20260131140500.mp4": "D01", "D02_20260131140500.mp4": "D02"},
        {"lobby_001.mp4": "lobby", "lobby part2.mp4": "lobby", "lobby (3).mp4": "lobby"},
        {"door/a.mp4": "door", "door/2026-01-31/14/b.mp4": "door", "yard/ch2_a.mp4": "yard"},
        {"2026-01-31/ch1_a.mp4": "ch1", "2026-02-01/ch1_b.mp4": "ch1"},
        {"dvr/ch1_a.mp4": "dvr ch1", "dvr/ch2_a.mp4": "dvr ch2"},
        {f"lobby_{number:03}.mp4": "lobby" for number in range(1, 201)},
        {"001.mp4": "card", "200.mp4": "card"},
        {"room101.mp4": "room101", "room102.mp4": "room102"},
        {"2026-01-31/14/00.15.mp4": "card", "2026-01-31/15/front/a.mp4": "front"},
        {"2026/01/05/door/a.mp4": "door", "2026/02/05/door/a.mp4": "door"},
        {"2026-01-31/1/a.mp4": "1", "2026-01-31/2/a.mp4": "2"},
        {"door_31-01-2026_14-05-00.avi": "door", "door_2026-01-31_14-05.avi": "door"},
        {"20260131_140000-140100.mp4": "card", "14.00.00-14.01.00[R][0@0][0].dav": "card"},
        {"31-01-2026_ch2.avi": "ch2", "20260131_140000_yard.mp4": "yard"},
        {"00001.MTS": "card", "20260131_140500.mp4": "card"},
    ],
)
def test_chunks_are_grouped_into_cameras(cameras):
    assert group_into_cameras([PurePath(name) for name in cameras], "card") == [*cameras.values()]
