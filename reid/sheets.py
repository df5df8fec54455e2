"""Pictures of what an encoder looks at, and of how it ranks."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from reid.crops import Pixels, resize, stack
from reid.models.embedder import Embedder

CELL = (128, 64)
BORDER = 3
QUERY, RIGHT, WRONG = (255, 255, 255), (26, 160, 55), (220, 40, 40)


@torch.no_grad()
def heat_map(model: Embedder, crop: Pixels) -> Pixels:
    """Colour a crop by the energy of the last stage's activations."""
    image = stack([crop], model.architecture.height, model.architecture.width)
    maps = model.last_maps(torch.from_numpy(image).permute(0, 3, 1, 2).float())
    energy = maps[0].square().sum(0).sqrt()
    levels = (255 * (energy - energy.min()) / (energy.max() - energy.min() + 1e-9)).byte().numpy()
    colours = cv2.applyColorMap(resize(levels, *crop.shape[:2]), cv2.COLORMAP_TURBO)[..., ::-1]
    return (colours // 2 + crop // 2).astype(np.uint8)


def sheet_row(model: Embedder, query: Pixels, ranked: Sequence[tuple[Pixels, bool]]) -> Pixels:
    """Lay out a query, its heat map, and its results framed as right or wrong."""
    cells = [(query, QUERY), (heat_map(model, query), QUERY)]
    cells += [(crop, RIGHT if is_right else WRONG) for crop, is_right in ranked]
    framed = [
        cv2.copyMakeBorder(
            resize(crop, *CELL), BORDER, BORDER, BORDER, BORDER, cv2.BORDER_CONSTANT, value=colour
        )
        for crop, colour in cells
    ]
    return np.hstack(framed).astype(np.uint8)
