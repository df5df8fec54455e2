import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou
from typer.testing import CliRunner

from app.cli.main import cli
from app.services import importing
from app.services.indexing import see_through
from app.services.search import Query, search
from app.services.site import Site
from app.settings import load_settings
from reid.errors import ModelError
from reid.model_file import RECIPES
from reid.models import vgg
from reid.models.box_pooling import Grid, pool_boxes
from reid.models.part_detector import PartDetector
from reid.models.part_fusion import fuse
from reid.sheets import heat_map
from reid.training import scenes
from reid.training.run import train
from reid.training.sitting import Sitting
from storage.scope import Scope
from tests import media

SMALL = [
    'sets = [{folder = ".", layout = "folders"}]',
    'held_out = {folder = ".", layout = "folders"}',
    "validation_every = 3",
    "architecture = {height = 32, width = 16, dimensions = 64}",
    "detector = {scenes = 16, steps = 3, batch = 2}",
    "parts = {views = 2, steps = 10, batch = 16}",
]


@pytest.fixture
def crops(tmp_path, monkeypatch):
    """Six plain outfits, and random weights in place of VGG16's download."""
    torch.manual_seed(0)
    published = {"pre_logits.fc1.weight": 0.01 * torch.randn(32, 512, 7, 7)}
    published["pre_logits.fc2.weight"] = torch.randn(32, 32, 1, 1)
    for group in vgg.convolution_groups():
        published |= {f"features.{name}": 2.4 * own for name, own in group.state_dict().items()}
    monkeypatch.setattr(vgg, "published_weights", lambda _backbone: published)
    random = np.random.default_rng(0)
    for person in range(6):
        outfit = random.integers(30, 225, (2, 1, 3)).repeat(16, 0)
        for camera in "ab":
            (folder := tmp_path / "crops" / str(person) / camera).mkdir(parents=True)
            pixels = outfit + random.integers(-20, 20, (32, 16, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / "0.png")
    return tmp_path / "crops"


def test_the_name_gives_its_command_and_then_indexes_and_searches(
    crops, site, models, tmp_path, monkeypatch
):
    monkeypatch.setenv("CROSSCAM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CROSSCAM_ENCODER__MODEL", "part-fusion")
    site = Site(load_settings())
    with pytest.raises(ModelError, match="`crosscam train part-fusion --data SETS`"):
        site.encoder()

    command = ["train", "part-fusion", "--data", str(crops), *(f"--set={s}" for s in SMALL)]
    for limit, said in [(["--minutes=0"], "Stopped at step 1 of 3"), ([], "Wrote")]:
        assert said in CliRunner().invoke(cli, command + limit, catch_exceptions=False).output
    unbroken = tmp_path / "unbroken.safetensors"
    train(RECIPES / "part-fusion.toml", SMALL, unbroken, Sitting(crops, print))
    assert unbroken.read_bytes() == site.encoder_file.path.read_bytes()

    site._detector = models.detector()
    frames = [*media.walk("pale", 1), *media.pause(3), *media.walk("dark", 1)]
    media.write_video(tmp_path / "door.mp4", frames)
    planned = importing.plan_path(tmp_path / "door.mp4", site.settings.time_zone).files
    see_through(site, *importing.enqueue(site, planned, "test"), lambda _: None)
    for name, expected in [("pale", [1, 2]), ("dark", [2, 1])]:
        query = Query.of_photos(site, [media.person(name)])
        found = search(site, query, Scope(), top=9, include_weak=True, actor="test")
        assert [match.sighting_id for match in found] == expected

    photo = np.asarray(Image.open(crops / "0" / "a" / "0.png"))
    with torch.no_grad():
        [reference] = site.encoder_network(torch.tensor(photo).permute(2, 0, 1)[None].float())
    assert site.encoder().embed([photo])[0] @ reference.numpy() == pytest.approx(1, abs=0.01)
    assert heat_map(site.encoder_network, photo).shape == photo.shape


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ('architecture.backbone="resnet18"', "built on VGG16"),
        ("architecture.dimensions=9000", "at most 8192"),
        ("architecture.height=100", "multiples of 16"),
        ("validation_every=7", "Nobody set aside"),
    ],
)
def test_a_recipe_that_cannot_finish_is_refused_before_training(crops, change, message):
    output = crops / "mine.safetensors"
    with pytest.raises(ModelError, match=message):
        train(RECIPES / "part-fusion.toml", [*SMALL, change], output, Sitting(crops, print))
    assert not (crops / "part-fusion.work").exists()


def test_a_box_is_pooled_by_area_and_an_empty_one_gives_zeros():
    maps = torch.rand(2, 3, 8, 4)
    boxes = torch.tensor([[1, 2, 2.5, 6], [4, 8, 4, 8]])
    pooled, empty = pool_boxes(maps, boxes, Grid(2))
    stripes = maps[0, :, 2:6].unflatten(1, (2, 2)).mean(2)
    assert torch.allclose(pooled[..., 0], (stripes[..., 1] + stripes[..., 2] / 2) / 1.5)
    assert not empty.any()


def test_a_missing_part_drops_out_and_cosine_ranks_as_euclidean_distance_does():
    torch.manual_seed(0)
    face, body, weights = torch.randn(20, 8), 5 * torch.randn(20, 8), torch.tensor([3.0, 4.0])
    found = torch.ones(20, 2, dtype=torch.bool)
    found[::2, 0] = False
    fused = fuse([face, body], weights, found)
    lengths = fused.unflatten(1, (2, 8)).norm(dim=2)
    assert torch.allclose(lengths, torch.tensor([[0, 1], [0.6, 0.8]]).repeat(10, 1))
    assert torch.equal(torch.cdist(fused, fused).argsort(), (-fused @ fused.T).argsort())


def test_scene_boxes_follow_the_face_and_say_when_it_is_cut_off():
    torch.manual_seed(0)
    crops = torch.zeros(100, 3, 128, 64)
    crops[:, :, 3:26, 19:45] = 255
    pictures, boxes, shown = scenes.make_scenes(crops)
    assert 5 < (~shown[:, 0]).sum() < 30
    for picture, [face, _] in zip(pictures[shown[:, 0]], boxes[shown[:, 0]], strict=True):
        rows, columns = (picture[0] > 127).nonzero().T
        drawn = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert box_iou(drawn[None], face[None]) > 0.75

    shapes = (boxes[shown][:, 2:] - boxes[shown][:, :2])[:, None]
    clustered, default = (
        (shapes - anchors).norm(dim=2).amin(1).mean()
        for anchors in (scenes.clustered_anchors(boxes[shown], 0), scenes.default_anchors())
    )
    assert clustered < default / 2


def test_the_fixed_shape_detector_gives_what_torchvision_does():
    torch.manual_seed(0)
    detector, maps = PartDetector(128, 64).eval(), torch.rand(3, 512, 8, 4)
    detector.anchors.shapes.copy_(scenes.default_anchors() / 2)
    rpn, heads = detector.rcnn.rpn, detector.rcnn.roi_heads
    rpn.nms_thresh, heads.nms_thresh, heads.score_thresh = 1, 1, 0
    with torch.no_grad():
        own_proposals, _ = detector.propose(maps)
        proposals, _ = rpn(detector.image_list(maps), {"0": maps})
        detections, _ = heads({"0": maps}, list(own_proposals), [(128, 64)] * 3)
        boxes, scores = detector(maps)
    for image, theirs in enumerate(detections):
        assert box_iou(own_proposals[image], proposals[image]).amax(1).min() > 0.999
        overlaps, same = box_iou(boxes[image], theirs["boxes"]).max(1)
        assert overlaps.min() > 0.999
        assert theirs["labels"][same].tolist() == [1, 2]
        assert torch.allclose(theirs["scores"][same], scores[image])
