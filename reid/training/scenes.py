"""Pictures with face and body boxes, made from person crops, and what a detector finds in them."""

import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import box_area, box_iou

from reid.models.part_detector import ANCHORS, PARTS, POSITIVE_IOU, PartDetector
from reid.models.part_fusion import found_parts
from reid.training.augment import chosen, positions, uniform

PART_BOXES = ((0.3, 0.02, 0.7, 0.2), (0, 0, 1, 1))
"""The face and the body, as shares of a crop. These labels come from geometry alone."""
LEAST_SHOWN = (0.6, 0.3)
AS_IS, SHRUNK = 0.3, 0.35
"""Shares of the scenes. The rest are enlarged, so that the picture cuts the person off."""
DEFAULT_SIZES = (32, 64, 128)
"""Torchvision's, less the two that are larger than a crop."""
MATCHING_IOU = 0.5


def make_scenes(crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return pictures, their `(batch, parts, 4)` boxes, and which of those are shown.

    Each crop lands at a random place and scale, or a detector would only learn where heads are.
    """
    left, top, width, height = _places(crops)
    transform = crops.new_zeros(len(crops), 2, 3)
    for axis, (start, length) in enumerate([(left, width), (top, height)]):
        transform[:, axis, axis] = (1 / length).flatten()
        transform[:, axis, 2] = ((1 - 2 * start - length) / length).flatten()
    grid = functional.affine_grid(transform, list(crops.shape), align_corners=False)
    people = torch.where(chosen(crops, 0.5), crops.flip(3), crops)
    people = functional.grid_sample(people, grid, padding_mode="border", align_corners=False)
    # The edge of someone else's crop is mostly background.
    edges = crops.roll(1, 0)[..., : crops.shape[3] // 8]
    backgrounds = functional.interpolate(edges, crops.shape[2:], mode="bilinear")
    rows, columns = positions(crops)
    inside = (rows >= top) & (rows <= top + height) & (columns >= left) & (columns <= left + width)

    origin, scale = (torch.cat(pair * 2, 3)[:, 0] for pair in ([left, top], [width, height]))
    whole = origin + scale * crops.new_tensor(PART_BOXES)
    boxes = whole.clamp(0, 1)
    shares = (box_area(boxes.flatten(0, 1)) / box_area(whole.flatten(0, 1))).view(-1, len(PARTS))
    pixels = crops.new_tensor([crops.shape[3], crops.shape[2]] * 2)
    shown = shares >= crops.new_tensor(LEAST_SHOWN)
    return torch.where(inside, people, backgrounds), boxes * pixels, shown


def _places(crops: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Draw each crop's left, top, width and height, as shares of its picture."""
    kind = uniform(crops, 0, 1)
    is_enlarged = kind > AS_IS + SHRUNK
    height = torch.where(kind < AS_IS, uniform(crops, 1, 1.08), uniform(crops, 0.5, 1))
    height = torch.where(is_enlarged, uniform(crops, 1.2, 2.5), height)
    width = height.clamp_max(1) * uniform(crops, 1, 1.15)
    keeps_head = is_enlarged & chosen(crops, 0.5)
    top = torch.where(keeps_head, 0, uniform(crops, 0, 1) * (1 - height))
    return uniform(crops, 0, 1) * (1 - width), top, width, height


def clustered_anchors(boxes: Tensor, seed: int) -> Tensor:
    """Return the widths and heights that K-means finds among `(count, 4)` boxes."""
    shapes = (boxes[:, 2:] - boxes[:, :2]).cpu().numpy()
    return torch.from_numpy(kmeans2(shapes, ANCHORS, iter=100, minit="++", seed=seed)[0])


def default_anchors() -> Tensor:
    boxes: Tensor = AnchorGenerator((DEFAULT_SIZES,)).cell_anchors[0]
    return boxes[:, 2:] - boxes[:, :2]


@torch.no_grad()
def recall(detector: PartDetector, maps: Tensor, boxes: Tensor, shown: Tensor) -> dict[str, float]:
    """Return percentages of the parts shown that were found, and of absent faces that were too."""
    detected, scores = map(torch.cat, zip(*map(detector.eval(), maps.split(64)), strict=True))
    found = found_parts(scores)
    overlaps = torch.stack(
        [box_iou(*pair).diagonal() for pair in zip(detected, boxes, strict=True)]
    )
    outcomes = {
        f"{part} at IoU {least}": (found & (overlaps >= least))[shown[:, number], number]
        for number, part in enumerate(PARTS)
        for least in (MATCHING_IOU, POSITIVE_IOU)
    }
    outcomes["false faces"] = found[~shown]
    return {name: round(100 * float(hits.float().mean()), 1) for name, hits in outcomes.items()}
