"""Faster R-CNN for the face and the body, on convolutions that it shares with the encoder."""

from typing import cast

import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import MultiScaleRoIAlign, roi_align

from reid.models.vgg import CHANNELS, STRIDES

PARTS = ("face", "body")
ANCHORS = 9
POSITIVE_IOU, NEGATIVE_IOU = 0.7, 0.3
STRIDE, GRID, SAMPLES, HEAD_WIDTH = STRIDES[5], 3, 2, 256


class Anchors(AnchorGenerator):  # type: ignore[misc]
    """Any widths and heights, where torchvision's are every size in every ratio."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__(sizes=((1,) * ANCHORS,), aspect_ratios=((1.0,),))
        places = torch.cartesian_prod(torch.arange(height // STRIDE), torch.arange(width // STRIDE))
        self.register_buffer("centres", STRIDE * places.flip(1)[:, None].float(), persistent=False)
        self.register_buffer("shapes", torch.ones(ANCHORS, 2))

    def boxes(self) -> Tensor:
        """Return `(places, anchors, 4)`. All boxes here are left, top, right and bottom."""
        return torch.cat([self.centres - self.shapes / 2, self.centres + self.shapes / 2], 2)

    def forward(self, images: ImageList, _maps: list[Tensor]) -> list[Tensor]:
        return [self.boxes().flatten(0, 1)] * len(images.image_sizes)


class _AlreadyConvolved(nn.Identity):
    out_channels = CHANNELS[5]


class PartDetector(nn.Module):
    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self._size = height, width
        self.rcnn = FasterRCNN(
            _AlreadyConvolved(),
            rpn_anchor_generator=Anchors(height, width),
            rpn_fg_iou_thresh=POSITIVE_IOU,
            rpn_bg_iou_thresh=NEGATIVE_IOU,
            rpn_batch_size_per_image=64,
            rpn_pre_nms_top_n_train=96,
            rpn_post_nms_top_n_train=32,
            box_roi_pool=MultiScaleRoIAlign(["0"], GRID, SAMPLES),
            box_head=TwoMLPHead(CHANNELS[5] * GRID**2, HEAD_WIDTH),
            box_predictor=FastRCNNPredictor(HEAD_WIDTH, 1 + len(PARTS)),
            box_fg_iou_thresh=POSITIVE_IOU,
            box_bg_iou_thresh=NEGATIVE_IOU,
            box_batch_size_per_image=16,
            box_positive_fraction=0.5,
        )

    @property
    def anchors(self) -> Anchors:
        return cast(Anchors, self.rcnn.rpn.anchor_generator)

    def image_list(self, maps: Tensor) -> ImageList:
        """Torchvision's two stages ask for the images, and read only their sizes."""
        return ImageList(maps.new_empty(0, 3, *self._size), [self._size] * len(maps))

    def loss(self, maps: Tensor, boxes: Tensor, shown: Tensor) -> Tensor:
        """`boxes` is `(batch, parts, 4)`, and `shown` says which of them are in the picture."""
        targets = [
            {"boxes": own[has], "labels": 1 + has.nonzero()[:, 0]}
            for own, has in zip(boxes, shown, strict=True)
        ]
        images = self.image_list(maps)
        proposals, first = self.rcnn.rpn(images, {"0": maps}, targets)
        _, second = self.rcnn.roi_heads({"0": maps}, proposals, images.image_sizes, targets)
        return torch.stack([*first.values(), *second.values()]).sum()

    def propose(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Return the best box of each anchor shape, and its objectness.

        This stands in for non-maximum suppression, whose varying shapes the runtime cannot fix.
        """
        rpn = self.rcnn.rpn
        [logits], [offsets] = rpn.head([maps])
        objectness, places = logits.float().flatten(2).max(2)
        offsets = offsets.float().flatten(2).unflatten(1, (ANCHORS, 4))
        offsets = offsets.gather(3, places[..., None, None].expand(-1, -1, 4, 1))
        centres, half = self.anchors.centres[:, 0][places], self.anchors.shapes / 2
        anchors = torch.cat([centres - half, centres + half], 2)
        boxes = rpn.box_coder.decode_single(offsets.reshape(-1, 4), anchors.reshape(-1, 4))
        return self._clipped(boxes).reshape(-1, ANCHORS, 4), objectness.sigmoid()

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Return each part's best box as `(batch, parts, 4)`, and its probability."""
        heads = self.rcnn.roi_heads
        proposals, objectness = self.propose(maps)
        pooled = roi_align(maps.float(), _numbered(proposals), GRID, 1 / STRIDE, SAMPLES)
        logits, offsets = heads.box_predictor(heads.box_head(pooled))
        boxes = heads.box_coder.decode_single(offsets.float(), proposals.reshape(-1, 4))
        boxes = self._clipped(boxes.reshape(-1, ANCHORS, 1 + len(PARTS), 4)[:, :, 1:])
        scores = logits.float().softmax(1).reshape(-1, ANCHORS, 1 + len(PARTS))[:, :, 1:]
        # The second stage never sees boxes between the two overlaps, and so cannot rank them.
        best = (scores * objectness[..., None]).argmax(1, keepdim=True)
        chosen = boxes.gather(1, best[..., None].expand(-1, -1, -1, 4))
        return chosen[:, 0], scores.gather(1, best)[:, 0]

    def _clipped(self, boxes: Tensor) -> Tensor:
        return boxes.relu().minimum(boxes.new_tensor(self._size[::-1] * 2))


def _numbered(boxes: Tensor) -> Tensor:
    """Turn `(batch, count, 4)` boxes into rows that start with the number of their image."""
    images = torch.ones_like(boxes[..., :1]).cumsum(0) - 1
    return torch.cat([images, boxes], 2).reshape(-1, 5)
