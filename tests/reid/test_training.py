from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import reid
from reid.datasets import LabelledCrop, label
from reid.errors import ModelError
from reid.evaluation import figures, rank
from reid.model_file import ModelFile
from reid.training.recipe import read_recipe
from reid.training.trainer import Trainer

RECIPE = """
seed = 3
terms = "Test data."
sets = [{folder = ".", layout = "folders"}]
held_out = {folder = ".", layout = "folders"}
[architecture]
backbone = "mobilenetv3_large_100.ra_in1k"
height = 64
width = 32
pyramid_width = 16
dimensions = 32
[schedule]
consistency_steps = 6
steps = 20
peak_rate = 1e-3
weight_decay = 0.05
people_per_batch = 4
crops_per_person = 2
freeze_first_stage = true
[losses]
cosine_scale = 30
cosine_margin = 0.1
label_smoothing = 0.1
centre = true
[augmentation]
half_body = 0.1
low_resolution = 0.2
colour_cast = 0.5
occlusion = 0.2
erasing = 0.2
mix_style = 0.2
"""


@pytest.fixture
def data(tmp_path):
    random = np.random.default_rng(0)
    for person in range(4):
        outfit = random.integers(30, 225, (2, 1, 3)).repeat(32, 0)
        for camera in "ab":
            folder = tmp_path / "crops" / str(person) / camera
            folder.mkdir(parents=True)
            for shot in range(2):
                pixels = outfit + random.integers(-20, 20, (64, 32, 3))
                Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{shot}.png")
    (tmp_path / "recipe.toml").write_text(RECIPE)
    return tmp_path


def test_training_learns_and_resumes_exactly(data):
    recipe = read_recipe(data / "recipe.toml")
    unbroken = Trainer(recipe, data / "crops", data / "unbroken.pt")
    losses = list(unbroken.run())
    assert np.mean(losses[-5:]) < np.mean(losses[6:11])

    stopped = Trainer(recipe, data / "crops", data / "stopped.pt")
    first = list(islice(stopped.run(), 4))
    stopped.save()
    resumed = Trainer(recipe, data / "crops", data / "stopped.pt")
    assert first + list(resumed.run()) == pytest.approx(
        losses, rel=0 if not torch.cuda.is_available() else 0.1
    )

    with pytest.raises(ModelError, match="another recipe"):
        Trainer(recipe.model_copy(update={"seed": 4}), data / "crops", data / "stopped.pt")


def test_a_trained_file_serves_as_an_encoder(data, crosscam):
    model = data / "mine.safetensors"
    command = ["train", data / "recipe.toml", "--data", data / "crops", "--output", model]
    assert "Stopped at step 1 of 26" in crosscam(*command, "--minutes", 0).stderr
    crosscam(*command)
    options = ["--layout", "folders", "--model", model, "--sheet", data / "sheet.png", "--json"]
    [result] = crosscam(
        "evaluate", data / "crops", *options, CROSSCAM_CACHE_DIR=data / "cache"
    ).lines
    assert result["queries"] == 8
    assert result["rank1"] >= 75
    assert Image.open(data / "sheet.png").size == (70 * (2 + 8), 134 * 8)


def test_every_module_and_loss_can_be_switched_off(data):
    changes = [f"architecture.{part}=false" for part in ("attention", "mixed_pooling", "pyramid")]
    changes += ["losses.triplet=false", "losses.centre=false", "schedule.consistency_steps=0"]
    trainer = Trainer(read_recipe(data / "recipe.toml", changes), data / "crops", data / "bare.pt")
    assert np.isfinite(next(trainer.run()))
    parts = {name.split(".")[0] for name, _ in trainer.model.named_parameters()}
    assert parts == {"stages", "necks", "projection"}
    with pytest.raises(ModelError, match="tripplet"):
        read_recipe(data / "recipe.toml", ["losses.tripplet=false"])


def test_the_shipped_model_matches_its_recipe():
    recipe = read_recipe(Path(reid.__file__).parent / "recipes" / "cclm-compact.toml")
    card = ModelFile.find("cclm-compact").card
    assert (card.architecture, card.terms) == (recipe.architecture, recipe.terms)


@pytest.mark.parametrize(
    ("layout", "name", "expected"),
    [
        ("market", "0002_c3s1_000451_03.jpg", ("0002", "3")),
        ("market", "1488_c1s6_023021_00.jpg.jpg", ("1488", "1")),
        ("market", "-1_c1s1_000401_03.jpg", None),
        ("market", "Thumbs.db", None),
        ("cuhk03", "0007_04.jpg", ("0007", "1")),
        ("cuhk03", "0007_05.jpg", ("0007", "2")),
        ("cuhk01", "0012003.png", ("0012", "2")),
        ("ward", "007000030044.png", ("0070", "0003")),
        ("pku", "train/001/02_5.png", ("001", "02")),
        ("folders", "ann/door/1.JPG", ("ann", "door")),
    ],
)
def test_names_give_person_and_camera(layout, name, expected):
    crop = label(Path("set", name), Path("set"), layout)
    assert (crop and (crop.person, crop.camera)) == expected


def test_retrieval_ignores_a_persons_own_camera():
    query, *gallery = (LabelledCrop(Path(), *name) for name in ["a1", "a1", "b1", "a2", "b2", "a3"])
    vectors = np.array([[0.9], [0.8], [0.7], [0.6], [0.5]])
    result = figures(list(rank([query], np.ones((1, 1)), gallery, vectors)))
    assert (result["rank1"], result["rank3"], result["map"]) == (0, 100, 100 * (1 / 2 + 2 / 4) / 2)
