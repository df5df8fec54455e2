"""The means of a box's cells, as two small matrix products."""

from dataclasses import dataclass

import torch
from torch import Tensor

Spans = tuple[tuple[float, float], ...]
"""Starts and ends, as shares of a box's height or width."""


@dataclass(frozen=True)
class Grid:
    rows: int
    columns: Spans = ((0, 1),)

    @property
    def cells(self) -> int:
        return self.rows * len(self.columns)


def pool_boxes(maps: Tensor, boxes: Tensor, grid: Grid) -> Tensor:
    """Return `(batch, channels, rows, columns)`, for one box an image, in units of the maps."""
    left, top, right, bottom = boxes[:, :, None, None].unbind(1)
    rows = tuple((row / grid.rows, (row + 1) / grid.rows) for row in range(grid.rows))
    down = _shares(top, bottom, rows, maps.shape[2])
    across = _shares(left, right, grid.columns, maps.shape[3])
    stripes = down @ maps.permute(0, 2, 3, 1).flatten(2)
    cells = across[:, None] @ stripes.reshape(-1, grid.rows, maps.shape[3], maps.shape[1])
    return cells.permute(0, 3, 1, 2)


def _shares(start: Tensor, end: Tensor, spans: Spans, length: int) -> Tensor:
    """Return `(batch, spans, length)`: how much of each span lies on each row or column."""
    edges = start + (end - start) * start.new_tensor(spans)
    places = torch.arange(length, device=start.device)
    overlaps = (edges[..., 1:].minimum(places + 1) - edges[..., :1].maximum(places)).relu()
    return overlaps / overlaps.sum(2, keepdim=True).clamp_min(1e-6)
