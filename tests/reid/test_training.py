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
from reid.training.corpus import read_images
from reid.training.inventions import Inventions
from reid.training.recipe import read_recipe
from reid.training.run import Sitting, train
from reid.training.teachers import teacher_targets
from reid.training.trainer import Trainer

RECIPES = Path(reid.__file__).parent / "recipes"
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
steps = 26
phase_one_share = 0.25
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
greyscale = 0.05
occlusion = 0.2
erasing = 0.2
mix_style = 0.2
"""
TRANSFORMER = """
based_on = "recipe.toml"
architecture = {backbone = "vit_small_patch14_dinov2.lvd142m", height = 28, width = 14}
schedule = {steps = 4, backbone_rate_share = 0.02}
augmentation.mix_style = 0
"""
STUDENT = """
based_on = "recipe.toml"
start_from = "recipe.safetensors"
teachers = [{model = "recipe.safetensors", weight = 3}, {model = "vit.safetensors"}]
inventions = 8
architecture = {last_stage_blocks = 1, pyramid_width = 8}
schedule = {phase_one_share = 0, inventions_per_batch = 2}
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
    losses = list(map(float, unbroken.run()))
    assert np.mean(losses[-5:]) < np.mean(losses[6:11])

    stopped = Trainer(recipe, data / "crops", data / "stopped.pt")
    first = list(islice(stopped.run(), 4))
    stopped.save()
    resumed = Trainer(recipe, data / "crops", data / "stopped.pt")
    assert list(map(float, [*first, *resumed.run()])) == losses

    with pytest.raises(ModelError, match="another recipe"):
        Trainer(recipe.model_copy(update={"seed": 4}), data / "crops", data / "stopped.pt")
    next(data.rglob("*.png")).unlink()
    with pytest.raises(ModelError, match="another set of crops"):
        Trainer(recipe, data / "crops", data / "stopped.pt")
    with pytest.raises(ModelError, match="no checkpoint"):
        Trainer(recipe, data / "crops", data / "recipe.toml")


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


def test_a_student_trains_its_missing_teachers_first_and_comes_to_agree_with_them(data):
    (data / "vit.toml").write_text(TRANSFORMER)
    (data / "student.toml").write_text(STUDENT)
    said, student = [], data / "student.safetensors"
    assert train(data / "student.toml", [], student, Sitting(data / "crops", said.append))
    written = [Path(line[6:-1]).stem for line in said if line.startswith("Wrote")]
    assert written == ["recipe", "vit", "student"]

    recipe = read_recipe(data / "student.toml")
    trainer = Trainer(recipe, data / "crops", data / "student.pt")

    def with_inventions(model):
        crops = read_images(trainer.corpus.crops, model.architecture)
        return model(torch.cat([crops, Inventions(8, 16, "cpu").draw(torch.arange(8), crops)]))

    with torch.no_grad():
        trainer.model.stages[0].eval()  # So few steps leave the other stages' statistics behind.
        imitated = with_inventions(trainer.model)
        first, second = (
            with_inventions(ModelFile.find(str(data / teacher.model)).load())
            for teacher in recipe.teachers
        )
    targets = teacher_targets(recipe, trainer.corpus, data)
    first, second = first - first.mean(0), second - second.mean(0)
    products = 3 * first @ first.T + second @ second.T
    lengths = products.diagonal().sqrt()
    assert torch.allclose(targets @ targets.T, products / lengths.outer(lengths), atol=0.02)
    assert (imitated * targets).sum(1).mean() > 0.6


def test_inventions_keep_greys_and_join_two_crops_alike_at_any_size():
    black_and_white = torch.tensor([0, 255], dtype=torch.uint8).view(2, 1, 1, 1)
    small, large = (
        Inventions(200, 2, "cpu").draw(torch.arange(200), black_and_white.expand(2, 3, rows, 4))
        for rows in (9, 17)
    )
    assert torch.allclose(small, large[:, :, ::2], atol=0.1)
    assert torch.allclose(small, small[:, :1], atol=0.1)
    # Half of the inventions take their legs from another crop, and half of those differ.
    assert 35 < ((small[:, 0, 0, 0] - small[:, 0, -1, 0]).abs() > 250).sum() < 65


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ('teachers=[{model="absent.safetensors"}]', r"needs .*absent\.safetensors"),
        ('start_from="mine.safetensors"', "from itself"),
        ('held_out.folder="nowhere"', "nowhere holds no images"),
        ("held_out.every=99", "two people"),
        ("schedule.inventions_per_batch=4", "needs inventions and teachers"),
        ('architecture.backbone="resnet50.typo"', "no backbone named"),
    ],
)
def test_a_recipe_that_cannot_finish_is_refused_before_training(data, change, message):
    with pytest.raises(ModelError, match=message):
        train(
            data / "recipe.toml",
            [change],
            data / "mine.safetensors",
            Sitting(data / "crops", print),
        )
    assert not (data / "mine.pt").exists()


def test_both_phases_are_single_graphs_as_a_gpu_needs(data):
    changes = ["schedule.steps=4", "schedule.phase_one_share=0.5", "augmentation.mix_style=1"]
    changes += ["architecture.last_stage_blocks=1", "losses.margin_ramp=1"]
    recipe = read_recipe(data / "recipe.toml", changes)
    plain = list(map(float, Trainer(recipe, data / "crops", data / "plain.pt").run()))
    with torch.compiler.config.patch(recompile_limit=1):
        captured = Trainer(recipe, data / "crops", data / "captured.pt", compiler="eager")
        assert list(map(float, captured.run())) == pytest.approx(plain, rel=0.05)


def test_saved_vectors_of_any_model_can_be_evaluated(data, crosscam):
    names = [path.relative_to(data / "crops").as_posix() for path in data.rglob("*.png")]
    # Person 3 looks like person 0 on camera a. Lengths differ, and must not matter.
    looks = [0 if name.startswith("3/a") else int(name[0]) for name in names]
    np.savez(data / "any.npz", names=names, vectors=(np.eye(4)[looks] + 0.1) * np.c_[1:17])
    command = ["evaluate", data / "crops", "--layout", "folders", "--vectors", data / "any.npz"]
    assert crosscam(*command, "--json").lines[0]["rank1"] == 75
    np.savez(data / "any.npz", names=names[1:], vectors=np.eye(4)[looks[1:]])
    assert f"no vector for {names[0]}" in crosscam(*command, status=1).stderr


def test_every_recipe_is_valid_and_has_recipes_for_its_teachers():
    for file in set(RECIPES.glob("*.toml")) - {
        RECIPES / "public-sets.toml",
        RECIPES / "unseen-sites.toml",
    }:
        for model in read_recipe(file).models_needed:
            assert (RECIPES / model).with_suffix(".toml").exists()


def test_every_module_and_loss_can_be_switched_off(data):
    changes = [f"architecture.{part}=false" for part in ("attention", "mixed_pooling", "pyramid")]
    changes += ["losses.triplet=false", "losses.centre=false", "schedule.phase_one_share=0"]
    trainer = Trainer(read_recipe(data / "recipe.toml", changes), data / "crops", data / "bare.pt")
    assert next(trainer.run()).isfinite()
    parts = {name.split(".")[0] for name, _ in trainer.model.named_parameters()}
    assert parts == {"stages", "necks", "projection"}
    with pytest.raises(ModelError, match="tripplet"):
        read_recipe(data / "recipe.toml", ["losses.tripplet=false"])


def test_the_shipped_model_matches_its_recipe():
    recipe = read_recipe(RECIPES / "cclm-compact.toml")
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
