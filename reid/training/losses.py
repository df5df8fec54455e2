"""Losses over `(batch, dimensions)` unit vectors and `(batch,)` person numbers."""

import torch
from torch import Tensor
from torch.nn import functional


def cosine_softmax(
    vectors: Tensor,
    people: Tensor,
    centres: Tensor,
    scale: float,
    margin: Tensor | float,
    smoothing: float,
) -> Tensor:
    """Classify by cosine to each person's learnt centre, with a handicap on the right one."""
    # Scaling the cosines, not the centres, makes the backward pass much cheaper.
    cosines = vectors @ centres.T * torch.linalg.vecdot(centres, centres).rsqrt()
    logits = scale * (cosines - margin * functional.one_hot(people, len(centres)))
    return functional.cross_entropy(logits, people, label_smoothing=smoothing)


def batch_hard_triplet(vectors: Tensor, people: Tensor, margin: float) -> Tensor:
    """Keep each crop's farthest match closer than its nearest stranger, by a margin."""
    distances = (2 - 2 * vectors @ vectors.T).clamp_min(1e-12).sqrt()
    same = people[:, None] == people[None]
    farthest_match = distances.masked_fill(~same, 0).amax(1)
    nearest_stranger = distances.masked_fill(same, torch.inf).amin(1)
    return (margin + farthest_match - nearest_stranger).relu().mean()


def cluster_centre(vectors: Tensor, crops_per_person: int, margin: float) -> Tensor:
    """Pull crops to their person's mean, and keep the farthest nearer than the next mean.

    Each person's crops must be consecutive. Distances are squared.
    """
    clusters = vectors.unflatten(0, (-1, crops_per_person))
    centres = clusters.mean(1)
    spread = (clusters - centres[:, None]).square().sum(2)
    gaps = (centres[:, None] - centres).square().sum(2)
    itself = torch.eye(len(centres), dtype=torch.bool, device=vectors.device)
    nearest = gaps.masked_fill(itself, torch.inf).amin(1)
    loss: Tensor = spread.mean() + (margin + spread.amax(1) - nearest).relu().mean()
    return loss


def imitation(vectors: Tensor, targets: Tensor) -> Tensor:
    """Point each crop's vector where the teachers' does."""
    return 1 - (vectors * targets).sum(1).mean()
