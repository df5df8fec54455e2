import os
import shutil
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import func, select

from app.errors import UserError
from app.services import cases, clocks, evidence, importing, saved_searches, uploads
from app.services.cameras import recordings_of, rename
from app.services.footage import coverage, recent_jobs
from app.services.indexing import MAX_ATTEMPTS, see_through
from app.services.search import Query, search
from app.worker.loop import work_once
from reid.colours import as_grey
from storage import jobs
from storage.errors import Unavailable
from storage.schema import Crop, Event, Link, Person, Sighting
from storage.scope import Scope
from tests import media


@pytest.fixture(autouse=True)
def loaded_models(site, models):
    site._detector, site._encoder = models.detector(), models.encoder()


@pytest.fixture
def door(site, footage):
    return importing.plan_path(footage, site.settings.time_zone).files[0]


def index(site, planned, on_progress=lambda _: None):
    return see_through(site, importing.enqueue(site, [planned], "test")[0], on_progress)


def uploaded(site, planned):
    batch = uploads.new_batch()
    with uploads.receiving(site, batch, planned.name, 1) as file:
        file.write(planned.file.read_bytes())
    return importing.plan_uploads(uploads.staged(site, batch), site.settings.time_zone).files[0]


def count(site, table):
    with site.store.database.read() as session:
        return session.scalar(select(func.count()).select_from(table))


def assert_holds_exactly(site, sightings):
    with site.store.database.read() as session:
        keys = session.scalars(select(Crop.media_key)).all()
    assert set(site.store.media.root.rglob("*.jpg")) == set(map(site.store.media.path, keys))
    assert count(site, Sighting) == count(site, Link) == count(site, Person) == sightings


def stop_late(error):
    def on_progress(seconds):
        if seconds > 6:
            raise error

    return on_progress


def test_an_upload_waits_for_the_worker(site, door):
    importing.enqueue(site, [uploaded(site, door), uploaded(site, door)], "test")
    assert (
        coverage(site).describe_waiting()
        == "Still waiting to be indexed: 14 s of footage in 2 files."
    )
    while work_once(site):
        pass
    assert [job.status for job in recent_jobs(site)] == ["duplicate", "indexed"]
    assert coverage(site).describe_waiting() is None
    assert len(list(site.store.media.root.glob("uploads/*"))) == 1
    with site.store.database.read() as session:
        assert session.execute(select(Event.actor, Event.action)).all() == [("test", "import")]


@pytest.mark.parametrize("finish", [work_once, None], ids=["by the worker", "by a new import"])
def test_an_interrupted_job_is_finished_without_doubles(site, door, finish):
    with pytest.raises(KeyboardInterrupt):
        index(site, door, stop_late(KeyboardInterrupt))
    assert count(site, Sighting) == 1
    assert coverage(site).waiting_files == 1
    finish(site) if finish else index(site, door)
    assert_holds_exactly(site, 2)
    assert coverage(site).waiting_files == 0
    assert (recent_jobs(site)[0].status, recent_jobs(site)[0].sighting_count) == ("indexed", 2)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_an_import_outlasts_its_databases_absence(site, door, postgres_server, monkeypatch):
    [job] = importing.enqueue(site, [door], "test")
    try:
        with pytest.raises(Unavailable, match="cannot be reached"):
            see_through(site, job, lambda seconds: seconds > 6 and postgres_server.close())
    finally:
        postgres_server.start()
    monkeypatch.setattr(jobs, "LEASE", timedelta(0))
    assert see_through(site, job, lambda _: None).status == "indexed"
    assert_holds_exactly(site, 2)


@pytest.mark.both_databases
def test_a_failure_partway_leaves_nothing_behind_but_the_upload_to_try_again(site, door):
    job = index(site, uploaded(site, door), stop_late(OSError("Input/output error")))
    assert (job.status, job.sighting_count) == ("refused", 0)
    assert job.message == f"{door.name} could not be indexed: Input/output error."
    assert_holds_exactly(site, 0)
    assert coverage(site).cameras == []
    importing.retry_refused(site, "test")
    work_once(site)
    assert_holds_exactly(site, 2)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_sighting_that_is_saved_during_indexing_outlives_an_interruption(site, door, error):
    def save_and_stop(seconds):
        if seconds > 6:
            cases.save(site, "theft", [1], "", "test")
            raise error

    with suppress(KeyboardInterrupt):
        index(site, door, save_and_stop)
    assert index(site, door).sighting_count == 2
    assert [entry.seen.sighting_id for entry in cases.open_case(site, 1).entries] == [1]
    assert_holds_exactly(site, 2)


def test_importing_an_unfinished_file_again_keeps_its_corrections(site, door):
    with pytest.raises(KeyboardInterrupt):
        index(site, door, stop_late(KeyboardInterrupt))
    rename(site, 1, "Entrance", "test")
    clocks.set_true_time(site, 1, 0, datetime(2026, 2, 1, 9), whole_camera=False, actor="test")
    index(site, door)
    assert recordings_of(site, "Entrance")[0].time_at(0).isoformat() == "2026-02-01T09:00:00+01:00"


def test_a_file_name_is_read_in_its_cameras_own_zone(site, door, tmp_path):
    index(site, door)
    clocks.set_time_zone(site, "door", ZoneInfo("Asia/Tokyo"), "test")
    later = media.write_video(tmp_path / "door_20260131_150000.mp4", media.pause(1))
    index(
        site, replace(importing.plan_path(later, site.settings.time_zone).files[0], camera="door")
    )
    starts = [recording.time_at(0).isoformat() for recording in recordings_of(site, "door")]
    assert starts == ["2026-01-31T14:05:00+09:00", "2026-01-31T15:00:00+09:00"]


def test_two_folders_keep_their_own_channel_1(site, door, tmp_path):
    folders = [tmp_path / name for name in ("shop", "garage")]
    for folder in folders:
        folder.mkdir()
        shutil.copy(door.file, folder / "ch1_a.mp4")
    plan = importing.plan_paths(folders, site.settings.time_zone)
    assert [planned.camera for planned in plan.files] == ["shop ch1", "garage ch1"]


def test_a_later_import_takes_over_an_unfinished_copy(site, door, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        index(site, door, stop_late(KeyboardInterrupt))
    index(site, replace(door, file=Path(shutil.copy(door.file, tmp_path))))
    assert [job.status for job in recent_jobs(site)] == ["indexed", "duplicate"]
    assert_holds_exactly(site, 2)


def test_a_file_that_keeps_killing_its_worker_is_given_up(site, door):
    importing.enqueue(site, [door], "test")
    with site.store.database.write() as session:
        job = jobs.claim_next(session)
        job.attempts, job.heartbeat_at = MAX_ATTEMPTS, job.heartbeat_at - 2 * jobs.LEASE
    work_once(site)
    assert recent_jobs(site)[0].status == "refused"


@pytest.mark.parametrize("lose", [os.remove, lambda path: os.utime(path, (0, 0))])
def test_a_moved_or_replaced_file_is_named_and_can_be_imported_again(site, door, tmp_path, lose):
    first = tmp_path / "first.mp4"
    shutil.copy(door.file, first)
    index(site, replace(door, file=first))
    lose(first)
    with pytest.raises(UserError, match=r"first\.mp4 has been moved"):
        evidence.sighting_clip(site, 1)
    assert index(site, door).status == "duplicate"
    assert list(evidence.sighting_clip(site, 1).frames(10))


@pytest.mark.parametrize("grey_side", ["photo", "footage"])
def test_someone_is_found_where_one_side_has_no_colour(site, door, tmp_path, grey_side):
    frames = [*media.walk("pale", 1), *media.pause(3), *media.walk("dark", 1)]
    frames = map(as_grey, frames) if grey_side == "footage" else frames
    index(site, replace(door, file=media.write_video(tmp_path / "door.mp4", frames)))
    photo = as_grey(media.person("dark")) if grey_side == "photo" else media.person("dark")
    saved = saved_searches.from_photos(site, Query.of_photos(site, [photo]), "test")
    query = saved_searches.reopen(site, saved).query
    matches = search(site, query, Scope(), top=9, include_weak=True, actor="test")
    assert [(m.sighting_id, m.strength == "strong") for m in matches] == [(2, True), (1, False)]


def test_lookalikes_seen_at_once_are_two_people(site, door, tmp_path):
    twins = list(media.walk("pale", 1.5))
    for frame in twins:
        frame[:, 320:] = frame[:, :320]
    index(site, replace(door, file=media.write_video(tmp_path / "twins.mp4", twins)))
    assert_holds_exactly(site, 2)


@pytest.mark.parametrize(("hours", "people"), [(1, 1), (30, 2), (None, 1)])
def test_links_stay_within_the_time_window(site, door, tmp_path, hours, people):
    noon = datetime(2026, 1, 31, 12)
    for height, start in [(260, noon), (240, hours and noon + timedelta(hours=hours))]:
        video = media.write_video(tmp_path / f"{height}.mp4", media.walk("pale", 1, height))
        planned = replace(door, file=video, camera=str(height))
        index(site, planned.starting(start, site.settings.time_zone))
    assert (count(site, Sighting), count(site, Person)) == (2, people)
