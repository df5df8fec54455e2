"""Ultralytics YOLO models, cut down to people. Importing this module takes seconds."""

from pathlib import Path

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Detect
from ultralytics.nn.tasks import load_checkpoint
from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES, attempt_download_asset

from reid.errors import ModelError


class YoloPeople(nn.Module):
    def __init__(self, weights: Path) -> None:
        super().__init__()
        try:
            self.yolo, _ = load_checkpoint(str(weights), fuse=True)
        except Exception as error:  # Unpickling can raise nearly anything.
            raise ModelError(f"{weights} is not an Ultralytics model: {error}") from error
        head = self.yolo.model[-1]
        people = [number for number, name in self.yolo.names.items() if name.lower() == "person"]
        if not isinstance(head, Detect) or not people:
            raise ModelError(f'{weights} is not a YOLO model with a class named "person".')
        self.head: Detect = head
        self.box_layers, self.score_layers = (
            (head.one2one_cv2, head.one2one_cv3) if head.end2end else (head.cv2, head.cv3)
        )
        for branch in self.score_layers:
            last = branch[-1]
            last.weight, last.bias = (nn.Parameter(p[people[:1]]) for p in (last.weight, last.bias))
            last.out_channels = 1
        self.strides: list[float] = head.stride.tolist()

    def forward(self, images: Tensor) -> Tensor:
        maps = images / 255
        outputs: list[Tensor] = []
        for layer in self.yolo.model[:-1]:
            if layer.f != -1:
                sources = [layer.f] if isinstance(layer.f, int) else layer.f
                inputs = [outputs[index] for index in sources]
                maps = inputs[0] if isinstance(layer.f, int) else inputs  # type: ignore[assignment]
            maps = layer(maps)
            outputs.append(maps)
        levels = (outputs[index] for index in self.head.f)
        parts = zip(levels, self.box_layers, self.score_layers, self.strides, strict=True)
        return torch.cat([_candidates(box(x), score(x), step) for x, box, score, step in parts], 1)


def _candidates(boxes: Tensor, scores: Tensor, stride: float) -> Tensor:
    """Decode one level with its channels last, as they lie in memory. Ultralytics' way costs 7%.

    Each side's distance from its cell's centre is given outright, or as odds for whole cells.
    """
    # Half precision is too coarse for pixel coordinates.
    with torch.autocast("cuda", enabled=False):
        sides, scores = (maps.float().permute(0, 2, 3, 1) for maps in (boxes, scores))
        if (bins := int(boxes.shape[1]) // 4) > 1:
            steps = torch.arange(bins, dtype=torch.float32, device=boxes.device)
            sides = (sides.unflatten(3, (4, bins)).softmax(4) * steps).sum(4)
        cells = torch.ones_like(scores)
        x, y = cells.cumsum(2) - 0.5, cells.cumsum(1) - 0.5
        xyxy = torch.cat([x, y, x, y], 3) + torch.cat([-sides[..., :2], sides[..., 2:]], 3)
        return torch.cat([xyxy * stride, scores.sigmoid()], 3).flatten(1, 2)


def download(path: Path) -> None:
    """Fetch one of Ultralytics' published models. Raises `ConnectionError` if it cannot."""
    if path.name not in GITHUB_ASSETS_NAMES:
        raise ModelError(
            f"Ultralytics publishes no model named {path.name}, and no such file exists."
        )
    attempt_download_asset(path, progress=False, retry=0)
    if not path.is_file():
        raise ConnectionError(f"{path.name} did not arrive.")
