"""Linear maps fitted in closed form to `(count, width)` vectors."""

import torch
from torch import Tensor

WHITENING_FLOOR = 3
"""Added to each variance, in units of their mean. Less trusts the training sites too much."""


def principal_directions(vectors: Tensor, count: int) -> Tensor:
    """Return the `(width, count)` directions that best preserve cosines."""
    directions: Tensor = torch.linalg.eigh(vectors.T @ vectors).eigenvectors
    directions = directions.flip(1)[:, :count]
    # Signs are arbitrary, and a run resumed on another machine must get the same targets.
    return directions * directions.gather(0, directions.abs().argmax(0, keepdim=True)).sign()


def within_person_whitening(vectors: Tensor, people: Tensor) -> Tensor:
    """Return a square map that shrinks the directions in which one person's crops vary."""
    _, people, counts = people.unique(return_inverse=True, return_counts=True)
    sums = vectors.new_zeros(len(counts), vectors.shape[1]).index_add_(0, people, vectors)
    residuals = vectors - (sums / counts[:, None])[people]
    variances, directions = torch.linalg.eigh(residuals.T @ residuals)
    relative = variances / variances.mean().clamp_min(1e-12)
    whitening: Tensor = directions * (1 + relative / WHITENING_FLOOR).rsqrt()
    return whitening


def ridge(vectors: Tensor, targets: Tensor) -> Tensor:
    """Return the map that takes vectors nearest to their targets, with small weights."""
    gram = vectors.T @ vectors
    gram.diagonal().add_(0.1 * gram.diagonal().mean())
    solution: Tensor = torch.linalg.solve(gram, vectors.T @ targets)
    return solution
