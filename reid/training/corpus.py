"""All training crops, held in memory, and the batches drawn from them."""

import hashlib
import random
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reid.architecture import Architecture
from reid.crops import resize
from reid.datasets import LabelledCrop, list_crops
from reid.errors import ModelError
from reid.photos import read_photo
from reid.training.recipe import BaseRecipe


class Corpus:
    def __init__(self, recipe: BaseRecipe, data_folder: Path, device: torch.device) -> None:
        crops: list[LabelledCrop] = []
        indices_by_person: dict[tuple[Path, str], list[int]] = {}
        groups: list[bool] = []
        for source in recipe.sets:
            own = list_crops(data_folder / source.folder, source.layout)[:: source.every]
            cameras = sorted({crop.camera for crop in own})
            half = random.Random(recipe.seed).sample(cameras, len(cameras) // 2)
            for crop in own:
                indices_by_person.setdefault((source.folder, crop.person), []).append(len(crops))
                crops.append(crop)
                groups.append(crop.camera in half)
        # Listed now, so that a wrong folder is found before training rather than after it.
        held_out = list_crops(data_folder / recipe.held_out.folder, recipe.held_out.layout)
        self.held_out = held_out[:: recipe.held_out.every]
        if len({crop.person for crop in self.held_out}) < 2:
            raise ModelError("The held-out set needs at least two people.")
        images = read_images(crops, recipe.architecture)
        digest = hashlib.sha256(repr([(crop.person, crop.camera) for crop in crops]).encode())
        for crop in crops:
            digest.update(crop.path.read_bytes())
        self.images, self.fingerprint = images.to(device), digest.hexdigest()
        self.crops = crops
        self.camera_groups = torch.tensor(groups, device=device).long()
        self.people = [torch.tensor(indices) for indices in indices_by_person.values()]
        self._crop_counts = torch.tensor([float(len(indices)) for indices in self.people])
        person_of_crop = torch.empty(len(crops), dtype=torch.long)
        for person, indices in enumerate(self.people):
            person_of_crop[indices] = person
        self.person_of_crop = person_of_crop.to(device)

    def draw(self, people: int, crops_each: int) -> Tensor:
        """Return crop numbers, each person's together. People with more crops come up more."""
        drawn = (self.people[person] for person in torch.multinomial(self._crop_counts, people))
        crops = [own[torch.randperm(len(own))].repeat(crops_each)[:crops_each] for own in drawn]
        return torch.cat(crops).to(self.images.device, non_blocking=True)


def read_images(crops: list[LabelledCrop], architecture: Architecture) -> Tensor:
    """Return `(count, 3, height, width)` bytes."""
    size = architecture.height, architecture.width
    images = np.stack([resize(read_photo(crop.path), *size) for crop in crops])
    return torch.from_numpy(images).permute(0, 3, 1, 2)
