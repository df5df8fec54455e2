from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import update

from app.errors import UserError
from app.services import cameras, clocks
from app.services.sightings import browse, look_up
from app.services.start_times import describe_source, exactly_in_zone, read_time
from app.services.watching import watched
from reid.colours import Colour
from storage.schema import Camera, Recording, StartSource
from storage.scope import Scope
from storage.timeline import unix_time
from tests.stores import NOON, add_recording, look

pytestmark = pytest.mark.both_databases

PARIS = ZoneInfo("Europe/Paris")
ZONES = st.sampled_from(["Europe/Paris", "America/St_Johns", "Australia/Lord_Howe", "UTC"])
CHANGES = [datetime(2026, *day, tzinfo=UTC) for day in [(3, 29, 1), (10, 25, 1), (4, 4, 15)]]
MOMENTS = st.builds(
    lambda change, seconds: change + timedelta(seconds=seconds),
    st.sampled_from(CHANGES),
    st.integers(-7200, 7200) | st.integers(-(10**9), 10**9),
)


def starts(site):
    return [seen.start and seen.start.isoformat() for seen in look_up(site, range(9))]


def found_at(site, moment):
    """Return what the search's filter finds, having checked that browsing finds the same."""
    scope = Scope((), moment, moment)
    with site.store.database.read() as session:
        ids = sorted(s.id for s, _ in site.store.index.nearest(session, look("ann"), scope, 9))
    listed = browse(site, scope, Colour(0), Colour(0), skip=0, count=9)
    assert ids == sorted(seen.sighting_id for seen in listed)
    return ids


@pytest.mark.parametrize(("whole_camera", "second"), [(True, "15:04:12"), (False, "14:00:00")])
def test_this_frame_is_really(site, whole_camera, second):
    add_recording(site, "door", [("ann", 60)])
    add_recording(site, "door", [("bo", 0)], hours=1)
    truth = datetime(2026, 1, 31, 14, 5, 12)
    clocks.set_true_time(site, 1, 60, truth, whole_camera=whole_camera, actor="kim")
    assert set(starts(site)) == {"2026-01-31T14:05:12+01:00", f"2026-01-31T{second}+01:00"}
    assert found_at(site, truth.replace(tzinfo=PARIS)) == [1]
    [made] = clocks.corrections_of(site, 1)
    assert (made.actor, "really 2026-01-31 14:05:12+01:00" in made.description) == ("kim", True)


def test_an_unknown_start_passes_every_filter_until_it_is_set(site):
    add_recording(site, "door", [("ann", 60)], hours=None)
    clocks.set_offset(site, "door", 100, "test")
    assert (starts(site), found_at(site, NOON)) == ([None], [1])
    clocks.set_true_time(site, 1, 0, datetime(2026, 2, 1, 9), whole_camera=True, actor="test")
    assert (starts(site), found_at(site, NOON)) == (["2026-02-01T09:01:00+01:00"], [])


def test_a_wrong_frame_rate_stretches_times(site):
    add_recording(site, "door", [("ann", 100)])
    clocks.set_frame_rate(site, 1, 5, whole_camera=False, actor="test")
    assert starts(site) == ["2026-01-31T13:08:20+01:00"]
    assert [found_at(site, NOON + timedelta(seconds=s)) for s in (105, 540)] == [[], [1]]
    assert watched(site, Scope()).lanes[0].watched_seconds == 3000
    assert cameras.footage_at(site, "door", NOON + timedelta(seconds=500)) == (1, 100)


def test_a_new_frame_rate_keeps_the_frame_whose_time_was_given(site):
    add_recording(site, "door", [("ann", 500)])
    add_recording(site, "door", [("bo", 0)], hours=2)
    clocks.set_true_time(
        site, 1, 500, datetime(2026, 1, 31, 14, 5, 12), whole_camera=True, actor=""
    )
    clocks.set_frame_rate(site, 1, 12.5, whole_camera=True, actor="test")
    assert starts(site) == ["2026-01-31T14:05:12+01:00", "2026-01-31T15:48:32+01:00"]


def test_a_correction_across_the_end_of_summer_time(site):
    add_recording(site, "door", [("ann", 0), ("bo", 120)])
    with pytest.raises(UserError, match=r"occurs twice .* 2026-10-25 02:59:00\+02:00"):
        clocks.set_true_time(site, 1, 0, datetime(2026, 10, 25, 2, 59), whole_camera=True, actor="")
    truth = read_time("2026-10-25 02:59:00+02:00", None)
    clocks.set_true_time(site, 1, 0, truth, whole_camera=True, actor="test")
    assert starts(site) == ["2026-10-25T02:59:00+02:00", "2026-10-25T02:01:00+01:00"]
    assert found_at(site, datetime(2026, 10, 25, 1, 1, 5, tzinfo=UTC)) == [2]
    assert "02:59:00 CEST to 02:09:00 CET" in watched(site, Scope()).summary(PARIS)


@pytest.mark.parametrize(
    ("month", "day", "words"), [(10, 25, "occurs twice"), (3, 29, "is skipped")]
)
def test_a_doubtful_time_in_a_file_name_is_not_guessed_silently(month, day, words):
    start = datetime(2026, month, day, 2, 30, tzinfo=PARIS)
    assert words in describe_source(StartSource.file_name, start)
    assert describe_source(StartSource.file_name, start.replace(hour=4)) == "file name"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" 9:05:12 ", "2026-02-01T09:05:12"),
        ("23:58", "2026-01-31T23:58:00"),
        ("2026/3/4  14:05:12.5", "2026-03-04T14:05:12.500000"),
        ("2026-03-04T14:05:12Z", "2026-03-04T14:05:12+00:00"),
        *((typed, None) for typed in ("", "2026-03-04", "25:00", "04/03/2026 14:05", "2:05 pm")),
    ],
)
def test_typed_times(typed, meant):
    near = datetime(2026, 2, 1, 0, 10, tzinfo=PARIS)
    if meant:
        assert read_time(typed, near).isoformat() == meant
    else:
        with pytest.raises(UserError, match="Write the time like"):
            read_time(typed, near)


@given(MOMENTS, ZONES)
def test_a_time_that_is_shown_reads_back_as_itself_or_is_asked_about(moment, zone):
    local = moment.astimezone(zone := ZoneInfo(zone))
    assert exactly_in_zone(read_time(local.isoformat(" "), None), zone) == moment
    bare = read_time(f"{local:%F %T}", None)
    if local.replace(fold=1 - local.fold).timestamp() == moment.timestamp():
        assert exactly_in_zone(bare, zone).timestamp() == moment.timestamp()
    else:
        with pytest.raises(UserError, match="occurs twice"):
            exactly_in_zone(bare, zone)


@given(MOMENTS, ZONES, st.floats(0, 1e5), st.floats(0.1, 10), st.floats(-1e6, 1e6))
def test_a_sightings_time_is_elapsed_time_in_any_zone(start, zone, seconds, scale, offset):
    camera = Camera(time_zone=zone, clock_offset_seconds=offset)
    recording = Recording(
        camera=camera, started_at=start.astimezone(ZoneInfo(zone)), time_scale=scale
    )
    expected = pytest.approx(start.timestamp() + seconds * scale + offset, abs=1e-3, rel=0)
    assert recording.time_at(seconds).timestamp() == expected
    assert unix_time(recording, seconds) == expected


def test_a_moved_recording_keeps_a_time_given_by_hand_and_its_history(site):
    add_recording(site, "door", [("ann", 0)])
    add_recording(site, "yard", [])
    clocks.set_offset(site, "yard", 30, "test")
    clocks.set_offset(site, "door", 7, "test")
    clocks.move_recording(site, 1, "yard", "test")
    assert "On door: Clock offset" in clocks.corrections_of(site, 2)[1].description
    assert (starts(site), cameras.camera_names(site)) == (["2026-01-31T13:00:07+01:00"], ["yard"])


def test_files_form_one_timeline_whose_gaps_are_named(site):
    for hours in (0, 1 / 6, 1):
        add_recording(site, "door", [], hours)
    add_recording(site, "yard", [], hours=None)
    with site.store.database.write() as session:
        session.execute(update(Recording).filter_by(id=3).values(gaps=[[60, 120]]))
    door, yard = watched(site, Scope()).lanes
    assert door.describe(PARIS) == (
        "29 min 0 s of footage; no footage 31 Jan 2026 13:20:00 to 14:00:00 CET, "
        "31 Jan 2026 14:01:00 to 14:02:00 CET"
    )
    assert yard.describe(PARIS).startswith("10 min 0 s with an unknown start")
    assert cameras.footage_at(site, "door", NOON + timedelta(minutes=11)) == (2, 60)
    with pytest.raises(UserError, match="resumes at 2026-01-31 14:00:00 CET"):
        cameras.footage_at(site, "door", NOON + timedelta(minutes=30))
