"""What a model gives the runtime, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from reid.crops import Floats, Pixels
from reid.model_file import Ranges

if TYPE_CHECKING:
    from torch import nn

Device = Literal["auto", "cpu", "cuda", "reference"]
"""`reference` is eager float32 PyTorch on the CPU, which tests compare the others with."""


@dataclass(frozen=True)
class Options:
    cache_folder: Path
    device: Device = "auto"
    report: Callable[[str], None] = lambda _message: None
    """Told of each slow first-time step, in words for the user."""
    cores: int | None = None
    """How many a model may keep busy, if not all of the computer's."""


@dataclass(frozen=True)
class Calibration:
    """How to find int8 ranges for weights that come without them."""

    images: Callable[[], tuple[list[Pixels], list[Pixels]]]
    """Images to calibrate on, and others to check on."""
    agrees: Callable[[list[Floats], list[Floats]], bool]
    """Whether int8 outputs (second) are as good as float ones (first), one entry per image."""
    float_layers: list[str]
    """Regular expressions for the operations that stay in floating point."""


@dataclass(frozen=True)
class Network:
    name: str
    fingerprint: str
    """Changes whenever `build` would give another network."""
    build: Callable[[], "nn.Module"]
    """Returns a module that takes `(batch, 3, height, width)` RGB values from 0 to 255."""
    example_size: tuple[int, int]
    cpu_batch_sizes: tuple[int, ...]
    """Largest first, ending in 1. Each is compiled apart, since fixed shapes are faster."""
    gpu_batch_size: int
    bears_bfloat16: bool = False
    """For the layers that are not in int8, where a CPU has it. It would blur box coordinates."""
    activation_ranges: Ranges = field(default_factory=dict)
    calibration: Calibration | None = None


class Runner(Protocol):
    """Callable from several threads at once."""

    description: str
    batch_size: int
    """How many images a call should bring."""
    parallel_calls: int
    """How many simultaneous calls keep the device busy."""

    def prepare(self, height: int, width: int) -> None:
        """Do ahead of time what the first call at this size would."""

    def __call__(self, images: Pixels) -> Floats:
        """Run a `(batch, height, width, 3)` array of at least one image."""
