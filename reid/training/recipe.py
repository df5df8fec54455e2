"""A training run, described by a TOML file."""

import tomllib
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from reid.architecture import Architecture
from reid.datasets import Layout
from reid.errors import ModelError
from reid.model_file import ModelFile

Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class TrainingSet(Section):
    folder: Path
    """Relative to the data folder given on the command line."""
    layout: Layout
    every: PositiveInt = 1
    """Keep one image in this many, for sets cut from consecutive frames."""


class Teacher(Section):
    model: Path
    """A shipped model's name, or a file relative to the folder of this run's output."""
    weight: PositiveFloat = 1


class Rates(Section):
    steps: PositiveInt
    optimiser: Literal["adam", "adamw"] = "adamw"
    peak_rate: PositiveFloat
    backbone_rate_share: Share = 1
    """A transformer needs a far lower rate than the new layers on top of it."""
    decay: Literal["linear", "cosine"] = "linear"
    """Each phase warms up to the peak rate, and then falls to zero."""
    weight_decay: NonNegativeFloat


class Schedule(Rates):
    phase_one_share: float = Field(default=0, ge=0, lt=1)
    """The share of the steps that come first, and use only the cross-consistency loss."""
    people_per_batch: int = Field(ge=2)
    crops_per_person: int = Field(ge=2)
    inventions_per_batch: NonNegativeInt = 0
    freeze_first_stage: bool = False
    """The first stage has the largest maps, so freezing it saves a CPU some time."""

    @property
    def phase_one_steps(self) -> int:
        return int(self.steps * self.phase_one_share)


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
    imitation: NonNegativeFloat = 20
    """The weight of the cosine distance to the teachers' vector, if there are teachers."""

    def margin_at(self, done: float) -> float:
        return self.cosine_margin * (1 if done >= self.margin_ramp else done / self.margin_ramp)


class Augmentation(Section):
    """The share of crops, or for `mix_style` of batches, that each change applies to.

    Every crop is also shifted, scaled and relit a little, and half are flipped.
    """

    half_body: Share = 0
    low_resolution: Share = 0
    colour_cast: Share = 0
    greyscale: Share = 0
    occlusion: Share = 0
    erasing: Share = 0
    mix_style: Share = 0


class BaseRecipe(Section):
    seed: int
    architecture: Architecture
    sets: list[TrainingSet] = Field(min_length=1)
    held_out: TrainingSet
    """People from a site that is not trained on. They set the match thresholds."""
    terms: str
    """Who may use the weights for what. It is stored with them."""
    augmentation: Augmentation

    @property
    def models_needed(self) -> list[Path]:
        """The files that must lie beside the output."""
        return []


class Recipe(BaseRecipe):
    start_from: Path | None = None
    """A model with the same backbone to go on from, found as a teacher is."""
    teachers: list[Teacher] = []
    inventions: NonNegativeInt = 0
    """How many people to make up from the crops, for the teachers to describe."""
    schedule: Schedule
    losses: Losses

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.schedule.inventions_per_batch and not (self.inventions and self.teachers):
            raise ValueError("inventions_per_batch needs inventions and teachers")
        if self.architecture.is_transformer and self.augmentation.mix_style:
            raise ValueError("mix_style applies only to convolutional backbones")
        return self

    @property
    def models_needed(self) -> list[Path]:
        names = [self.start_from, *(teacher.model for teacher in self.teachers)]
        return [name for name in names if name and name.suffix]


class DetectorSchedule(Rates):
    scenes: PositiveInt
    """How many pictures are made to train on, each of one crop at a random place and scale."""
    batch: PositiveInt
    anchors: Literal["clustered", "default"] = "clustered"


class PartSchedule(Rates):
    views: PositiveInt
    """Each crop passes the convolutions this many times: once as it is, and then augmented."""
    batch: int = Field(ge=2)
    dropout: float = Field(ge=0, lt=1)
    """The share of FC6's inputs that each step hides."""
    borrowed_variation: NonNegativeFloat
    """Add this much of how another crop differs from its own person's mean."""
    loss_on: Literal["fc7", "both"]
    """The paper classifies from FC7 alone, though it retrieves by FC6."""
    cosine_scale: PositiveFloat
    cosine_margin: NonNegativeFloat
    label_smoothing: Share


class FusionRecipe(BaseRecipe):
    """A recipe whose architecture has a `fusion` table."""

    validation_every: int = Field(ge=2)
    """One training person in this many is set aside, to choose the weights of the parts."""
    detector: DetectorSchedule
    parts: PartSchedule


def find_model(name: Path, output_folder: Path) -> ModelFile:
    return ModelFile.find(str(output_folder / name if name.suffix else name))


def read_recipe(path: Path, changes: Sequence[str] = ()) -> Recipe | FusionRecipe:
    """Each change is a line of TOML, such as `losses.triplet = false`."""
    try:
        values = reduce(_merged, map(tomllib.loads, changes), _values(path))
        architecture = values.get("architecture")
        is_fusion = isinstance(architecture, dict) and "fusion" in architecture
        return (FusionRecipe if is_fusion else Recipe).model_validate(values)
    except (ValueError, RecursionError) as error:
        changed = " with these changes" if changes else ""
        cause = "it is based on itself." if isinstance(error, RecursionError) else error
        raise ModelError(f"{path} is not a valid recipe{changed}: {cause}") from error


def _values(path: Path) -> dict[str, Any]:
    """Read a file, over the one that its `based_on` names."""
    values = tomllib.loads(path.read_text("utf-8-sig"))
    base = values.pop("based_on", None)
    return _merged(_values(path.parent / str(base)), values) if base else values


def _merged(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    for key, change in changes.items():
        is_table = isinstance(change, dict) and isinstance(values.get(key), dict)
        values[key] = values[key] | change if is_table else change
    return values
