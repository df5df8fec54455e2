"""A training run, described by a TOML file."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from reid.architecture import Architecture
from reid.datasets import Layout
from reid.errors import ModelError


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class TrainingSet(Section):
    folder: Path
    """Relative to the data folder given on the command line."""
    layout: Layout
    every: PositiveInt = 1
    """Keep one image in this many, for sets cut from consecutive frames."""


class Schedule(Section):
    steps: PositiveInt
    peak_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    people_per_batch: int = Field(ge=2)
    crops_per_person: int = Field(ge=2)
    freeze_first_stage: bool
    """The first stage has the largest maps, so freezing it saves much of a CPU's time."""


class Losses(Section):
    cosine_scale: PositiveFloat
    cosine_margin: NonNegativeFloat
    label_smoothing: float = Field(ge=0, lt=1)
    triplet_margin: NonNegativeFloat


class Augmentation(Section):
    """The share of crops, or for `mix_style` of batches, that each change applies to."""

    half_body: float = Field(ge=0, le=1)
    low_resolution: float = Field(ge=0, le=1)
    colour_cast: float = Field(ge=0, le=1)
    occlusion: float = Field(ge=0, le=1)
    mix_style: float = Field(ge=0, le=1)


class Recipe(Section):
    seed: int
    architecture: Architecture
    sets: list[TrainingSet] = Field(min_length=1)
    held_out: TrainingSet
    """People from a site that is not trained on. They set the match thresholds."""
    terms: str
    """Who may use the weights for what. It is stored with them."""
    schedule: Schedule
    losses: Losses
    augmentation: Augmentation


def read_recipe(path: Path) -> Recipe:
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValueError as error:
        raise ModelError(f"{path} is not a valid recipe: {error}") from error
