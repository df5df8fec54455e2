"""Part-fusion: find the face and the body, describe each with VGG16's FC6, and join the two."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from reid.architecture import Architecture
from reid.errors import ModelError
from reid.models import vgg
from reid.models.box_pooling import Grid, pool_boxes
from reid.models.embedder import Embedder
from reid.models.part_detector import PARTS, STRIDE, PartDetector

HALVES = (0, 0.5), (0.5, 1)
STRIPES = Grid(8, ((0, 1), (0.25, 0.75)))
"""Each stripe whole, and its middle, which holds less background. Mirroring changes neither."""
GRIDS = {
    "face": {1: Grid(4), 2: Grid(4), 3: Grid(2), 4: Grid(1), 5: Grid(2, HALVES)},
    "body": {1: STRIPES, 2: STRIPES, 3: STRIPES, 4: Grid(4), 5: Grid(4, HALVES)},
}
"""What a part's box is pooled to, in each group of convolutions."""
LEAST_FACE_SCORE = 0.5


class PartLayer(nn.Module):
    """One part's FC6, over its pooled convolutions."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, part: str, stages: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.part, self.stages = part, stages
        self.sizes = [vgg.CHANNELS[stage] * GRIDS[part][stage].cells for stage in stages]
        self.register_buffer("mean", torch.zeros(sum(self.sizes)))
        self.register_buffer("deviation", torch.ones(sum(self.sizes)))
        self.fc6 = nn.Linear(sum(self.sizes), width, bias=False)

    def inputs(self, pooled: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([pooled[f"{self.part}{stage}"] for stage in self.stages], 1)

    def forward(self, pooled: Mapping[str, Tensor]) -> Tensor:
        output: Tensor = self.fc6((self.inputs(pooled) - self.mean) / self.deviation)
        return output


class PartFusion(Embedder):
    """Its vector is the face's values and then the body's. One pass of the convolutions serves
    the detector and both parts."""

    weights: Tensor

    def __init__(self, architecture: Architecture) -> None:
        width, odd = divmod(architecture.dimensions, len(PARTS))
        if architecture.fusion is None or not architecture.backbone.startswith("vgg16."):
            raise ModelError(f"Part-fusion is built on VGG16, not {architecture.backbone}.")
        if odd or width > vgg.FC_WIDTH:
            raise ModelError(f"Part-fusion's dimensions are even, and at most {2 * vgg.FC_WIDTH}.")
        if architecture.height % STRIDE or architecture.width % STRIDE:
            raise ModelError(f"Part-fusion's height and width are multiples of {STRIDE}.")
        super().__init__(architecture, vgg.convolution_groups(), [width] * len(PARTS))
        self.stages.requires_grad_(False)
        self.detector = PartDetector(architecture.height, architecture.width)
        self.layers = nn.ModuleList(PartLayer(p, architecture.fusion.stages, width) for p in PARTS)
        self.register_buffer("weights", torch.ones(len(PARTS)))

    def all_maps(self, images: Tensor) -> list[Tensor]:
        maps = [self.standardised(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def last_maps(self, images: Tensor) -> Tensor:
        return self.all_maps(images)[-1]

    def pooled(self, images: Tensor) -> dict[str, Tensor]:
        """Return each part's values from each group, as `face1` to `body5`, and `found`."""
        maps = self.all_maps(images)
        boxes, scores = self.detector(maps[-1])
        pooled = {"found": found_parts(scores)}
        for number, part in enumerate(PARTS):
            for stage, grid in GRIDS[part].items():
                means = pool_boxes(maps[stage - 1], boxes[:, number] / vgg.STRIDES[stage], grid)
                # The root keeps a few strong responses from drowning the rest.
                pooled[f"{part}{stage}"] = means.flatten(1).float().sqrt()
        return pooled

    def described(self, pooled: Mapping[str, Tensor]) -> list[Tensor]:
        return [neck(layer(pooled)) for layer, neck in zip(self.layers, self.necks, strict=True)]

    def forward(self, images: Tensor) -> Tensor:
        pooled = self.pooled(images)
        return fuse(self.described(pooled), self.weights, pooled["found"])


def found_parts(scores: Tensor) -> Tensor:
    """A face may be missing. Whatever a crop shows of a person counts as the body."""
    return scores >= scores.new_tensor([LEAST_FACE_SCORE, 0])


def fuse(parts: list[Tensor], weights: Tensor, found: Tensor) -> Tensor:
    """Join the parts found, with their weights rescaled so that the result has unit length.

    Between unit vectors, ranking by cosine is ranking by Euclidean distance.
    """
    kept = functional.normalize(weights * found.float())
    scaled = [functional.normalize(part.float()) * kept[:, n, None] for n, part in enumerate(parts)]
    return torch.cat(scaled, 1)
