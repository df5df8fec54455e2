"""Whole-batch augmentation of `(batch, 3, height, width)` values from 0 to 255, on any device."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reid.training.recipe import Augmentation


def augment(images: Tensor, shares: Augmentation) -> Tensor:
    images = reframe(images, shares.half_body)
    images = occlude(images, shares.occlusion)
    images = lower_resolution(images, shares.low_resolution)
    images = relight(images, shares.colour_cast)
    if shares.greyscale:
        images = torch.where(chosen(images, shares.greyscale), images.mean(1, True), images)
    return erase(images, shares.erasing) if shares.erasing else images


def reframe(images: Tensor, half_body: float) -> Tensor:
    """Flip, scale and shift as a detector's boxes do, and sometimes cut off the legs."""
    zoom = uniform(images, 0.88, 1.1)
    shown = torch.where(chosen(images, half_body), uniform(images, 0.5, 0.8), 1)
    transform = images.new_zeros(len(images), 2, 3)
    flip = torch.where(chosen(images, 0.5), -1, 1)
    transform[:, 0, 0] = (zoom * uniform(images, 0.85, 1.1) * flip).flatten()
    transform[:, 1, 1] = (zoom * shown).flatten()
    transform[:, 0, 2] = uniform(images, -0.14, 0.14).flatten()
    transform[:, 1, 2] = (uniform(images, -0.08, 0.08) + shown - 1).flatten()
    grid = functional.affine_grid(transform, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def occlude(images: Tensor, share: float) -> Tensor:
    """Cover a rectangle with part of someone else's crop."""
    rows, columns = positions(images)
    in_rows = (rows - uniform(images, 0.1, 1)).abs() < uniform(images, 0.08, 0.25)
    in_columns = (columns - uniform(images, 0, 1)).abs() < uniform(images, 0.15, 0.45)
    occluders = images.roll((len(images) // 2, images.shape[3] // 3), (0, 3))
    return torch.where(in_rows & in_columns & chosen(images, share), occluders, images)


def erase(images: Tensor, share: float) -> Tensor:
    """Fill a rectangle of 2% to 40% of the area with noise."""
    rows, columns = positions(images)
    area, shape = uniform(images, 0.02, 0.4), uniform(images, -0.9, 0.9).exp()
    height, width = (area * shape).sqrt(), (area / shape).sqrt()
    top, left = uniform(images, 0, 1) * (1 - height), uniform(images, 0, 1) * (1 - width)
    inside = (rows >= top) & (rows < top + height) & (columns >= left) & (columns < left + width)
    return torch.where(inside & chosen(images, share), 255 * torch.rand_like(images), images)


def lower_resolution(images: Tensor, share: float) -> Tensor:
    factor = float(torch.empty(()).uniform_(0.35, 0.75))
    small = functional.interpolate(images, scale_factor=factor, mode="bilinear")
    blurred = functional.interpolate(small, size=images.shape[2:], mode="bilinear")
    return torch.where(chosen(images, share), blurred, images)


def relight(images: Tensor, colour_cast: float) -> Tensor:
    """Vary gain and gamma everywhere, and white balance in a share of the crops."""
    cast = torch.cat([uniform(images, -0.12, 0.12) for _ in range(3)], 1)
    gain = (uniform(images, -0.2, 0.2) + cast * chosen(images, colour_cast)).exp()
    gamma = uniform(images, -0.2, 0.2).exp()
    return (255 * gain * (images / 255) ** gamma).clamp(0, 255)


class MixStyle:
    """Blends each feature map's channel statistics with another's, as if from another camera."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._blend: tuple[Tensor, Tensor] | None = None

    def draw(self, images: Tensor) -> None:
        """Decide for the next batch, outside the compiled step."""
        self._blend = None
        if torch.rand(()) < self._share:
            own = torch.distributions.Beta(0.1, 0.1).sample((len(images), 1, 1, 1))
            other = torch.randperm(len(images), device=images.device)
            self._blend = own.to(images.device, non_blocking=True), other

    def apply(self, _stage: nn.Module, _inputs: object, maps: Tensor) -> Tensor:
        if self._blend is None:
            return maps
        own, other = self._blend[0].to(maps.dtype), self._blend[1]
        mean = maps.detach().mean((2, 3), keepdim=True)
        centred = maps - mean
        deviation = centred.detach().square().mean((2, 3), keepdim=True).sqrt().to(own) + 1e-6
        gain = deviation[other].lerp(deviation, own) / deviation
        return centred * gain + mean[other].lerp(mean, own)


def positions(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's and column's place from 0 to 1, shaped to broadcast over the images."""
    rows, columns = (torch.linspace(0, 1, size, device=images.device) for size in images.shape[2:])
    return rows[:, None], columns


def uniform(images: Tensor, low: float, high: float) -> Tensor:
    """Draw one number per image, shaped to broadcast over it."""
    return images.new_empty(len(images), 1, 1, 1).uniform_(low, high)


def chosen(images: Tensor, share: float) -> Tensor:
    return uniform(images, 0, 1) < share
