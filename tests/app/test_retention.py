from datetime import timedelta

import pytest
from sqlalchemy import func, select

from app.errors import UserError
from app.services import attention, cases, decisions, evidence, feeds, retention, saved_searches
from app.services.search import Query, search
from app.services.site import Site
from app.services.watching import watched
from app.settings import RetentionSettings
from storage import vector_index
from storage.schema import Crop, Job, JobStatus, Person, Recording, Segment, Sighting, StartSource
from storage.scope import Scope
from tests.stores import NOON, add_live_recording, add_recording, look, person_ids

pytestmark = pytest.mark.both_databases

HOUR, DAY = 3600, 86400


def kept(site):
    """List the segments' starts and the sightings, and check that files and rows agree."""
    with site.store.database.read() as session:
        keys = {
            *session.scalars(select(Segment.media_key)),
            *session.scalars(select(Crop.media_key)),
        }
        root = site.store.media.root
        assert keys == {p.relative_to(root).as_posix() for p in root.glob("live/**/*.*")}
        assert session.scalar(select(func.count(Person.id))) == len(set(person_ids(site).values()))
        starts = session.scalars(select(Segment.start_seconds).order_by(Segment.recording_id))
        return [int(start) for start in starts], list(session.scalars(select(Sighting.id)))


def retain(site, seconds):
    retention.retain(site, NOON.timestamp() + seconds)


@pytest.fixture
def door(site, monkeypatch):
    monkeypatch.setattr(retention, "free_bytes", lambda _: 10**12)
    add_live_recording(site, "door", [("ann", 15), ("bo", 22), ("cy", 75)], seconds=100)
    return site


def test_video_stays_a_day_and_sightings_a_month(door, monkeypatch):
    monkeypatch.setattr(vector_index, "UNSAVED_ROWS", 1)
    decisions.judge_match(door, saved_searches.from_sighting(door, 1, "test"), 3, False, "test")
    assert search(door, Query(look("ann")), Scope(), top=9, include_weak=False, actor="test")
    retain(door, DAY - 1)
    assert kept(door) == (list(range(0, 100, 10)), [1, 2, 3])
    retain(door, DAY + 200)
    assert kept(door) == ([10, 20, 30, 70, 80], [1, 2, 3])
    assert watched(door, Scope()).lanes[0].watched_seconds == 100
    assert evidence.footage_clip(door, 1, 45).span[0] == 70
    retain(door, 31 * DAY)
    assert kept(door) == ([], [])
    assert not list(door.store.media.root.glob("live/*"))
    assert not (door.settings.data_dir / "index.safetensors").exists()
    with door.store.database.read() as session:
        assert not door.store.index.nearest(session, look("ann"), Scope(), 9)
        if door.store.database.is_sqlite:
            assert len(door.store.index.catch_up(session)[0]) == 0


def test_a_case_keeps_its_sighting_its_video_and_its_bystanders(door):
    cases.save(door, "Theft", [1], "", "test")
    retain(door, 400 * DAY)
    assert kept(door) == ([10, 20, 30], [1, 2])
    assert watched(door, Scope()).lanes[0].watched_seconds == 30
    with pytest.raises(UserError, match="retention has deleted it"):
        evidence.footage_clip(door, 1, 75)


@pytest.mark.parametrize(
    ("free", "left"),
    [
        (10, [1, 2, 3]),
        (4.6, [2, 3]),
        (2.6, [3]),
        (0.2, [2, 3]),
        (-9, [1, 2, 3]),
    ],
)
def test_room_is_made_from_the_oldest_unless_that_cannot_help(site, monkeypatch, free, left):
    for hours in (0, 48, 50):
        add_live_recording(site, "door", [("ann", 2)], hours, seconds=40, size=10**9 // 2)
    feeds.add(site, "door", feeds.read_address("rtsp://127.0.0.1:1/a"), "test")
    retention._thin(site, NOON.timestamp() + HOUR)

    def free_bytes(_site):
        files = len(list(site.store.media.root.glob("live/*/*.ts")))
        return (free + (10 - files) / 2) * 10**9

    monkeypatch.setattr(retention, "free_bytes", free_bytes)
    retain(site, 50.5 * HOUR)
    assert kept(site)[1] == left
    assert len(kept(site)[0]) == {10: 10, 4.6: 8, 2.6: 4, 0.2: 6, -9: 10}[free]
    warnings = " ".join(attention.warnings(site))
    assert ("deleted early" in warnings, "not being recorded" in warnings) == (
        0 < free < 5,
        free < 0,
    )


def test_imports_go_only_when_asked_and_the_users_own_file_stays(door, tmp_path):
    (own := tmp_path / "own.mp4").write_text("precious")
    imported = [add_recording(door, "yard", [("dee", 0)])[0] for _ in range(2)]
    cases.save(door, "Theft", imported[1:], "", "test")
    with door.store.database.write() as session:
        session.get(Recording, 2).media_key = key = door.store.media.key_in_place(own)
        job = Job(file_name="a", media_key=key, camera_name="yard", actor="test", recording_id=2)
        job.start_source, job.status = StartSource.unknown, JobStatus.indexed
        job.created_at = NOON + timedelta(days=100)
        session.add(job)
    asked = Site(door.settings.model_copy(update={"retention": RetentionSettings(import_days=90)}))
    for site, days, left in (
        (door, 900, imported),
        (asked, 150, imported),
        (asked, 191, imported[1:]),
    ):
        retain(site, days * DAY)
        assert kept(site)[1] == left
    assert own.read_text() == "precious"
