import math
from pathlib import Path

import numpy as np
import pytest
import torch

from reid.architecture import Architecture
from reid.datasets import LabelledCrop
from reid.models.cclm import CCLM, Attention, MixedPooling
from reid.training.augment import erase
from reid.training.calibration import thresholds
from reid.training.consistency import CrossConsistency
from reid.training.losses import batch_hard_triplet, cluster_centre, cosine_softmax, imitation
from reid.training.projection import within_person_whitening


def test_resnet_50_has_the_papers_shapes():
    shape = Architecture(
        backbone="resnet50", height=256, width=128, pyramid_width=256, dimensions=512
    )
    model, seen = CCLM(shape).eval(), []
    model.pyramid.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0]))
    with torch.no_grad():
        branches = model.features(torch.rand(1, 3, 256, 128) * 255)
    assert [maps.shape[1:] for maps in seen] == [(512, 32, 16), (1024, 16, 8), (2048, 16, 8)]
    assert [vector.shape[1] for vector in branches] == [2048, 1024]


def test_new_attention_changes_nothing():
    maps = torch.randn(2, 32, 8, 4)
    assert torch.equal(Attention(32)(maps), maps)


def test_mixed_pooling_adds_the_peak_and_its_contrast_with_the_mean():
    pooling = MixedPooling(1).eval()
    torch.nn.init.constant_(pooling.peak[0].weight, 1)
    torch.nn.init.constant_(pooling.contrast[0].weight, -2)
    maps = torch.tensor([[[[1.0, 2], [3, 6]]]])
    assert pooling(maps).item() == pytest.approx(6 - 2 * (3 - 6), abs=1e-3)


def test_cosine_softmax_handicaps_the_right_person():
    vectors, centres = torch.tensor([[0.8, 0.6]]), torch.tensor([[5.0, 0], [0, 2]])
    loss = cosine_softmax(vectors, torch.tensor([0]), centres, scale=10, margin=0.3, smoothing=0)
    assert loss.item() == pytest.approx(math.log(1 + math.exp(6 - 5)))


def test_triplet_takes_the_hardest_pair_of_each_crop():
    vectors = torch.tensor([[1.0, 0], [0, 1], [-1, 0], [-1, 0]])
    # Only the second crop is as near to a stranger as to its match.
    loss = batch_hard_triplet(vectors, torch.tensor([0, 0, 1, 1]), margin=0.3)
    assert loss.item() == pytest.approx(0.3 / 4)


def test_cluster_centre_adds_the_spread_and_the_hardest_gap():
    # Centres at 1 and 2.5, so the gap is 2.25 and the spreads are 1 and 0.25.
    loss = cluster_centre(torch.tensor([[0.0], [2], [2], [3]]), crops_per_person=2, margin=1.5)
    assert loss.item() == pytest.approx((1 + 0.25) / 2 + (1.5 + 1 - 2.25 + 0) / 2)


def test_imitation_is_the_mean_cosine_distance_to_the_teachers():
    vectors, targets = torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([[1.0, 0], [0.8, 0.6]])
    assert imitation(vectors, targets).item() == pytest.approx((0 + 0.4) / 2)


def test_whitening_shrinks_only_what_varies_within_a_person():
    vectors = torch.tensor([[1.0, 5], [-1, 5], [1, -5], [-1, -5]])
    whitening = within_person_whitening(vectors, torch.tensor([7, 7, 9, 9]))
    # The first axis holds twice the mean variance, and the floor is three times that mean.
    assert whitening.norm(dim=1).tolist() == pytest.approx([(1 + 2 / 3) ** -0.5, 1])


def test_thresholds_come_from_photos_against_the_sightings_of_strangers():
    crops = [LabelledCrop(Path(), person, "door") for person in "aabb"]
    vectors = np.array([[1, 0, 0], [0, 1, 0], [0.6, 0, 0.8], [0.6, 0, -0.8]], np.float32)
    # No two strangers' crops pass 0.6, but b's mean is a's first crop.
    assert thresholds(vectors, crops).strong == pytest.approx(1, abs=0.01)


def test_linking_across_cameras_is_calibrated_on_strangers_across_cameras():
    crops = [LabelledCrop(Path(), *name) for name in ("a1", "b1", "c2")]
    found = thresholds(np.array([[1, 0], [1, 0], [0.6, 0.8]], np.float32), crops)
    assert (found.strong, found.across_cameras) == (1, 0.6)


def test_a_groups_average_teaches_the_other_classifier():
    phase = CrossConsistency(width=1, people=2, smoothing=0)
    with torch.no_grad():
        phase.classifiers[0].weight.copy_(torch.tensor([[0.8], [0.2]]).log())
        phase.averages[0].weight.copy_(torch.tensor([[0.75], [0.25]]).log())
        phase.classifiers[1].weight.zero_()
    loss = phase(torch.ones(1, 1), torch.tensor([0]), groups=torch.tensor([0]))
    divergence = 0.75 * math.log(0.75 / 0.5) + 0.25 * math.log(0.25 / 0.5)
    assert loss.item() == pytest.approx(-math.log(0.8) + 1.5 * divergence)

    phase.update_averages()
    moved = 0.8 * math.log(0.75) + 0.2 * math.log(0.8)
    assert phase.averages[0].weight[0].item() == pytest.approx(moved)


def test_erasing_covers_the_papers_share_of_half_the_crops():
    torch.manual_seed(0)
    covered = (erase(torch.full((400, 1, 128, 64), -1.0), 0.5) >= 0).float().mean((1, 2, 3))
    erased = covered[covered > 0]
    assert 170 < len(erased) < 230
    assert 0.01 < erased.min() < 0.04
    assert 0.37 < erased.max() < 0.42
