import shutil

import numpy as np
import pytest
import torch
from sqlalchemy import select

from app.services import importing, reembedding
from app.services.footage import coverage
from app.services.indexing import see_through
from app.services.search import Query, search
from app.services.site import Site
from app.settings import load_settings
from app.worker.loop import work_once
from reid.model_file import save_model
from storage.encoders import EncoderReplaced
from storage.schema import Crop, Job, JobStatus, Link, Sighting
from storage.scope import Scope
from tests import media

SHORTER = 256


@pytest.fixture(scope="module")
def other_model(models, tmp_path_factory):
    """The shipped network, with shorter vectors."""
    model, card = models.encoder_file.load(), models.encoder_file.card
    model.projection.weight = torch.nn.Parameter(model.projection.weight[:SHORTER])
    shape = card.architecture.model_copy(update={"dimensions": SHORTER})
    path = tmp_path_factory.mktemp("model") / "other.safetensors"
    save_model(model, card.model_copy(update={"architecture": shape}), path)
    return path


@pytest.fixture(scope="module")
def indexed_once(footage, crosscam, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    crosscam("index", footage, CROSSCAM_DATA_DIR=folder)
    return folder


@pytest.fixture
def before(site, indexed_once, models):
    shutil.copytree(indexed_once, site.settings.data_dir)
    site._detector, site._encoder = models.detector(), models.encoder()
    return site


@pytest.fixture
def after(before, other_model, monkeypatch):
    monkeypatch.setenv("CROSSCAM_ENCODER__MODEL", str(other_model))
    return Site(load_settings())


def ranking(site):
    query = Query.of_photos(site, [media.person("pale")])
    found = search(site, query, Scope(), top=9, include_weak=True, actor="test")
    return [match.sighting_id for match in found]


def stored(site, column):
    with site.store.database.read() as session:
        return session.scalars(select(column)).all()


def test_a_change_of_encoder_resumes_and_never_mixes_vectors(before, after, monkeypatch):
    expected, people = ranking(before), stored(before, Link.person_id)
    monkeypatch.setattr(reembedding, "SIGHTINGS_AT_ONCE", 1)
    assert ranking(after) == []
    next(reembedding.reembed(after))
    assert ranking(after) == [1]
    assert "re-embedded: 3 sightings" in coverage(after).describe_waiting()

    restarted = Site(load_settings())
    assert sum(reembedding.reembed(restarted)) == 3
    assert (set(ranking(after)[:2]), len(ranking(after))) == (set(expected[:2]), 4)
    assert coverage(after).describe_waiting() is None
    assert np.stack(stored(after, Crop.vector) + stored(after, Sighting.vector)).shape[1] == SHORTER
    assert stored(after, Link.person_id) == people


def test_the_worker_reembeds_and_going_back_restores_the_vectors(before, after, monkeypatch):
    original = np.stack(stored(before, Sighting.vector))
    work_once(after)
    assert len(ranking(after)) == 4
    monkeypatch.delenv("CROSSCAM_ENCODER__MODEL")
    work_once(Site(load_settings()))
    assert (original * stored(before, Sighting.vector)).sum(1).min() > 0.98


def test_a_process_left_with_the_old_encoder_stops_and_loses_no_file(before, after, tmp_path):
    media.write_video(tmp_path / "gate.mp4", list(media.walk("dark", 1)))
    ranking(before)
    planned = importing.plan_path(tmp_path / "gate.mp4", before.settings.time_zone).files
    [job_id] = importing.enqueue(before, planned, "test")
    after.claim_encoder()
    with pytest.raises(EncoderReplaced, match="to other"):
        ranking(before)
    with pytest.raises(EncoderReplaced):
        see_through(before, job_id, lambda _: None)
    assert stored(before, Job.status).count(JobStatus.queued) == 1
    assert work_once(after)
    assert len(ranking(after)) == 5
    assert len(set(stored(after, Link.person_id))) == 2


def test_lost_crops_strand_only_their_own_sighting_until_they_are_back(after, indexed_once):
    with after.store.database.read() as session:
        first, second = (session.get(Sighting, number).crops for number in (1, 2))
    for crop in [*first, second[0]]:
        after.store.media.delete(crop.media_key)
    assert sum(reembedding.reembed(after)) == 4
    assert sum(reembedding.reembed(after)) == 0
    assert sorted(ranking(after)) == [2, 3, 4]
    assert coverage(after).describe_waiting().endswith("readable crops: 1 sighting.")
    assert sum(reembedding.reembed(Site(load_settings()))) == 0
    shutil.copytree(indexed_once / "media", after.store.media.root, dirs_exist_ok=True)
    assert sum(reembedding.reembed(Site(load_settings()))) == 1
    assert sorted(ranking(after)) == [1, 2, 3, 4]


def test_doctor_only_warns_and_a_search_reembeds_first(after, crosscam, photos):
    assert "will be re-embedded" in " ".join(crosscam("doctor").stdout.split())
    assert coverage(after).describe_waiting() is None
    done = crosscam("search", photos / "pale.jpg", "--all", "--json")
    assert "re-embedding 4 sightings" in done.stderr
    assert len(done.lines[0]["matches"]) == 4
