"""One stretch of training, which saves as it goes and stops when its time is up."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from reid.errors import ModelError

SECONDS_PER_CHECKPOINT = 120
SECONDS_PER_REPORT = 1


class OutOfTime(Exception):
    """The work so far is saved. The message says how far that is."""


class Resumable(Protocol):
    step: int

    def run(self) -> Iterator[Tensor]:
        """Take the remaining steps, yielding each loss."""

    def save(self) -> None: ...


@dataclass(frozen=True)
class Sitting:
    data_folder: Path
    say: Callable[[str], None]
    on_progress: Callable[[int, int, float | None], None] = lambda _step, _total, _loss: None
    """Work that learns nothing has no loss."""
    deadline: float = math.inf
    """By `time.monotonic`."""
    device: str = "cpu"

    def take_steps(self, trainer: Resumable, total: int) -> None:
        saved_at, reported_at = time.monotonic(), -math.inf
        for loss in trainer.run():
            now, is_last = time.monotonic(), trainer.step == total
            is_late = now > self.deadline
            is_saving = is_last or is_late or now - saved_at > SECONDS_PER_CHECKPOINT
            if is_saving or now - reported_at > SECONDS_PER_REPORT:
                if not loss.isfinite():
                    raise ModelError(
                        f"Training diverged by step {trainer.step}. Lower its peak_rate."
                    )
                self.on_progress(trainer.step, total, float(loss))
                reported_at = now
            if is_saving:
                trainer.save()
                saved_at = now
                self.stop_if_late(trainer.step, total)

    def stop_if_late(self, step: int, total: int) -> None:
        if time.monotonic() > self.deadline and step < total:
            raise OutOfTime(f"step {step} of {total}")


def save_whole(content: object, path: Path) -> None:
    """A run that is killed leaves the old file or the new one, never half of one."""
    unfinished = path.with_suffix(".partial")
    torch.save(content, unfinished)
    unfinished.replace(path)
