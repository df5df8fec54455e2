import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from reid.encoder import Encoder
from reid.errors import ModelError
from reid.model_file import ModelFile, save_model
from tests import media

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def crops():
    people = [media.person(name) for name in media.PEOPLE]
    return [*people, *media.as_another_camera(people), people[0][::4, ::4], people[1][:300]]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_fast_paths_agree_with_the_reference(models, crops, device):
    reference, fast = (
        Encoder(models.encoder_file, replace(models.options, device=name)).embed(crops)
        for name in ("reference", device)
    )
    assert (reference * fast).sum(1).min() > 0.99


def test_the_cpu_path_is_int8_and_converts_once(models):
    models.encoder()
    reports = []
    options = replace(models.options, device="cpu", report=reports.append)
    Encoder(models.encoder_file, options)
    reports.clear()
    assert "int8" in Encoder(models.encoder_file, options).runner.description
    assert reports == []


FIRST_CALLS_AT_ONCE = """
import sys, threading, numpy
from app.services.site import Site
from app.settings import load_settings
encoder, start = Site(load_settings()).encoder(), threading.Barrier(32)
encoder.prepare()
batch = numpy.zeros((1, 128, 64, 3), numpy.uint8)
sys.setswitchinterval(1e-6)
for _ in range(32):
    threading.Thread(target=lambda: (start.wait(), encoder.runner(batch))).start()
"""


def test_threads_that_make_a_process_first_calls_together_do_not_hang(models):
    models.encoder()
    for _ in range(3):
        done = subprocess.run(
            [sys.executable, "-c", FIRST_CALLS_AT_ONCE], timeout=60, capture_output=True
        )
        assert (done.returncode, done.stderr) == (0, b"")


def test_a_vector_does_not_depend_on_its_batch(models, crops):
    alone = np.concatenate([models.encoder().embed([crop]) for crop in crops])
    assert (models.encoder().embed(crops) * alone).sum(1) == pytest.approx(1, abs=2e-3)


def test_one_person_on_two_cameras_is_a_strong_match_and_two_people_are_none(models, crops):
    pale, dark, other_pale, other_dark = models.encoder().embed(crops[:4])
    thresholds = models.encoder_file.card.thresholds
    assert min(pale @ other_pale, dark @ other_dark) > thresholds.strong
    assert max(pale @ other_dark, dark @ other_pale) < thresholds.possible


def test_weights_are_stored_in_a_byte_each_and_rounded_only_once(models, tmp_path):
    card, original = models.encoder_file.card, models.encoder_file.load()
    original.projection.weight.data.normal_()
    save_model(original, card, tmp_path / "first.safetensors")
    first = ModelFile.find(str(tmp_path / "first.safetensors"))
    assert first.path.stat().st_size < 1.3 * sum(p.numel() for p in original.parameters())
    rows = original.projection.weight, first.load().projection.weight
    assert torch.cosine_similarity(*rows).min() > 0.999
    save_model(first.load(), card, tmp_path / "second.safetensors")
    again = ModelFile.find(str(tmp_path / "second.safetensors")).load().projection.weight
    assert torch.allclose(rows[1], again)


def test_weights_replaced_under_a_running_process_are_not_taken_for_the_old(models, tmp_path):
    (path := tmp_path / "mine.safetensors").write_bytes(models.encoder_file.path.read_bytes())
    found = ModelFile.find(str(path))
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(ModelError, match="has changed"):
        found.load()


def test_a_wrong_model_gets_a_clear_message(photos):
    with pytest.raises(ModelError, match=r"no encoder named cclm-huge\. Use cclm-compact"):
        ModelFile.find("cclm-huge")
    with pytest.raises(ModelError, match="is not an encoder"):
        ModelFile.find(str(photos / "pale.jpg"))
