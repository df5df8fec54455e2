"""A few of the kills and full disks that `benchmarks.crashes` runs many of."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.services import cases, importing
from app.services.cameras import recording_numbered
from app.services.indexing import BOOKMARK_SECONDS, WARM_UP_SECONDS, see_through
from app.services.recordings import unstored_parts
from benchmarks.crashes import Trials, compare, small_disk, stored
from tests import media
from tests.stores import add_recording, look
from tracker.crop_choice import Crop
from tracker.sightings import BOX, Sighting


@pytest.fixture(scope="module")
def trials(models, tmp_path_factory):
    """Six people pass, one every twelve seconds."""
    models.detector().prepare(360, 640)
    folder = tmp_path_factory.mktemp("crashes")
    passes = [[*media.walk(name, 2), *media.pause(10)] for name in media.PEOPLE]
    video = media.write_video(folder / "door.mp4", [*passes[0], *passes[1]] * 3)
    made = Trials(video, folder, random.Random(1))
    assert len(made.clean) == 6
    return made


def assert_whole(tally):
    assert (tally["found"], tally["lost"], tally["doubled"]) == (6, 0, 0)


def test_indexing_goes_on_near_where_it_stopped(trials, site, models):
    def stop_late(seconds):
        if seconds > 62:
            raise KeyboardInterrupt

    site._detector, site._encoder, read = models.detector(), models.encoder(), []
    [planned] = importing.plan_path(trials.video, site.settings.time_zone).files
    [job] = importing.enqueue(site, [planned], "test")
    with pytest.raises(KeyboardInterrupt):
        see_through(site, job, stop_late)
    assert see_through(site, job, read.append).done_seconds == pytest.approx(72)
    assert read[0] > 62 - BOOKMARK_SECONDS - WARM_UP_SECONDS - 4
    assert_whole(compare(trials.clean, stored(site.settings.data_dir)))


def test_a_pass_that_is_cut_differently_after_resuming_adds_only_its_rest(site):
    def standing(start, end, left=0):
        boxes = [(second, second, [left, 0, left + 40, 100]) for second in range(start, end + 1)]
        tracked = Sighting(np.array(boxes, BOX), [Crop(start, media.person("pale"), look("a"), 1)])
        return [(part.start, part.end) for part in unstored_parts(site, recording, tracked)]

    add_recording(site, "door", [("ann", 20)])
    recording = recording_numbered(site, 1)
    assert (standing(22, 30), standing(22, 40), standing(5, 30)) == ([], [(31, 40)], [(5, 19)])
    assert standing(22, 30, left=100) == [(22, 30)]


def test_kills_during_indexing_lose_and_double_nothing(trials):
    tally = trials.kill_indexing(3)
    assert tally["kills"]
    assert_whole(tally)


def test_a_killed_export_leaves_no_broken_zip(trials):
    assert trials.kill_exports(1, sightings=2) == 1


def test_a_full_disk_is_named_and_loses_nothing(trials, tmp_path):
    try:
        with small_disk(tmp_path / "probe"):
            pass
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs the right to mount a tmpfs")
    tally = trials.fill_disk(300_000)
    assert tally["refusals"]
    assert_whole(tally)


def test_commands_and_other_writers_share_a_store(trials, site, crosscam, footage):
    with ThreadPoolExecutor() as pool:
        imports = [pool.submit(crosscam, "index", path) for path in (trials.video, footage)]
        notes = 0
        while not all(each.done() for each in imports):
            if len(stored(site.settings.data_dir)):
                cases.save(site, f"case {(notes := notes + 1)}", [1], "", "test")
            time.sleep(0.05)
    assert all("locked" not in each.result().stderr for each in imports)
    assert (len(stored(site.settings.data_dir)), len(cases.case_ids(site))) == (10, notes)
    assert notes
