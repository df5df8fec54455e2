"""People made up from the training crops, so that a student cannot learn its teachers by heart.

They have no names. What the teachers make of them is all that is learnt.
"""

import math

import torch
from torch import Tensor

from reid.training.augment import positions

REDRESSED, BLENDED = 0.35, 0.15
"""The shares that are one crop in other colours, and two laid over each other. The rest have one
crop's upper half and another's legs."""
RECOLOURED = 0.6
"""The share of halves whose colours change."""
NECK, SHARPNESS = 0.15, 40


class Inventions:
    """Only each one's ingredients are kept, so it can be drawn at any size."""

    def __init__(self, count: int, crops: int, device: torch.device) -> None:
        # Every recipe gets the same ones, and so can share the teachers' vectors.
        generator = torch.Generator().manual_seed(0)

        def uniform(low: float, high: float, *shape: int) -> Tensor:
            return torch.empty(count, *shape).uniform_(low, high, generator=generator)

        kind = uniform(0, 1)
        sources = torch.randint(crops, (count, 2), generator=generator)
        sources[:, 1] = torch.where(kind < REDRESSED, sources[:, 0], sources[:, 1])
        changes = uniform(0, 1, 2) < RECOLOURED
        dyes = _dyes(uniform(-math.pi, math.pi, 2), uniform(-1.2, 0.6, 2).exp())
        dyes = torch.where(changes[..., None, None], dyes, torch.eye(3))
        # Mostly darker, because the public sets are short of winter coats.
        gammas = torch.where(changes, uniform(-0.5, 0.9, 2).exp(), 1)
        seams = torch.stack([uniform(0.42, 0.62), uniform(0, 1), kind > 1 - BLENDED], 1)
        self._ingredients = [each.to(device) for each in (sources, dyes, gammas, seams)]

    def draw(self, numbers: Tensor, images: Tensor) -> Tensor:
        """Make some of them from all the crops' bytes, as values from 0 to 255."""
        sources, dyes, gammas, seams = (each[numbers] for each in self._ingredients)
        rows, _ = positions(images)
        plain = images[sources] / 255
        dyed = (dyes @ plain.flatten(3)).view(plain.shape).clamp(0, 1)
        below_neck = ((rows - NECK) * SHARPNESS).sigmoid()
        upper, lower = plain.lerp(dyed ** gammas[..., None, None, None], below_neck).unbind(1)
        waist, blend, is_blend = seams.T[..., None, None, None]
        return 255 * upper.lerp(lower, ((rows - waist) * SHARPNESS).sigmoid().lerp(blend, is_blend))


def _dyes(turns: Tensor, saturations: Tensor) -> Tensor:
    """Return maps of RGB that turn the hue and scale the saturation. Greys stay as they are."""
    grey = torch.full((3, 3), 1 / 3)
    quarter_turn = torch.tensor([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
    turns, saturations = turns[..., None, None], saturations[..., None, None]
    return grey + saturations * (turns.cos() * (torch.eye(3) - grey) + turns.sin() * quarter_turn)
