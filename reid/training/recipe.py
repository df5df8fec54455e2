"""A training run, described by a TOML file."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from reid.architecture import Architecture
from reid.datasets import Layout
from reid.errors import ModelError

Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class TrainingSet(Section):
    folder: Path
    """Relative to the data folder given on the command line."""
    layout: Layout
    every: PositiveInt = 1
    """Keep one image in this many, for sets cut from consecutive frames."""


class Schedule(Section):
    consistency_steps: NonNegativeInt = 0
    """Phase one, with the cross-consistency loss."""
    steps: PositiveInt
    """Phase two, with the losses below."""
    optimiser: Literal["adam", "adamw"] = "adamw"
    peak_rate: PositiveFloat
    decay: Literal["linear", "cosine"] = "linear"
    """Each phase warms up to the peak rate, and then falls to zero."""
    weight_decay: NonNegativeFloat
    people_per_batch: int = Field(ge=2)
    crops_per_person: int = Field(ge=2)
    freeze_first_stage: bool = False
    """The first stage has the largest maps, so freezing it saves a CPU some time."""

    @property
    def total_steps(self) -> int:
        return self.consistency_steps + self.steps


class Losses(Section):
    cosine_scale: PositiveFloat
    cosine_margin: NonNegativeFloat
    margin_ramp: Share = 0
    """The share of phase two over which the cosine margin grows from zero."""
    label_smoothing: Share
    triplet: bool = True
    triplet_margin: NonNegativeFloat = 0.3
    centre: bool = False
    centre_margin: NonNegativeFloat = 0.8


class Augmentation(Section):
    """The share of crops, or for `mix_style` of batches, that each change applies to.

    Every crop is also shifted, scaled and relit a little, and half are flipped.
    """

    half_body: Share = 0
    low_resolution: Share = 0
    colour_cast: Share = 0
    occlusion: Share = 0
    erasing: Share = 0
    mix_style: Share = 0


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


def read_recipe(path: Path, changes: Sequence[str] = ()) -> Recipe:
    """Each change is a line of TOML, such as `losses.triplet = false`."""
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
        for key, change in tomllib.loads("\n".join(changes)).items():
            is_table = isinstance(change, dict) and isinstance(values.get(key), dict)
            values[key] = values[key] | change if is_table else change
        return Recipe.model_validate(values)
    except ValueError as error:
        changed = " with these changes" if changes else ""
        raise ModelError(f"{path} is not a valid recipe{changed}: {error}") from error
