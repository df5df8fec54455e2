"""Work in stages, each kept in a file named after all that it depends on."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from reid.training.optimiser import make_optimiser, set_rate
from reid.training.recipe import Rates
from reid.training.sitting import Sitting, save_whole

Table = dict[str, Tensor]
"""Tensors with a row for each picture."""
ROWS_PER_FILE, ROWS_AT_ONCE = 256, 16


def fingerprint(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


def has_bfloat16(device: str) -> bool:
    """Without hardware for it, bfloat16 is far slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported()


def in_bfloat16(device: str) -> torch.autocast:
    return torch.autocast(device, torch.bfloat16, enabled=has_bfloat16(device))


@torch.no_grad()
def cached_table(
    folder: Path, rows: Tensor, compute: Callable[[Tensor], Table], seed: int, sitting: Sitting
) -> Table:
    """Compute a few rows at a time, apart from those that an earlier sitting saved."""
    folder.mkdir(parents=True, exist_ok=True)
    chunks = rows.split(ROWS_PER_FILE)
    files = [folder / f"{number}.pt" for number in range(len(chunks))]
    for number, (chunk, file) in enumerate(zip(chunks, files, strict=True)):
        if not file.exists():
            torch.manual_seed(seed * len(chunks) + number)
            save_whole(_joined([compute(some) for some in chunk.split(ROWS_AT_ONCE)]), file)
            sitting.on_progress(number + 1, len(chunks), None)
            sitting.stop_if_late(number + 1, len(chunks))
    return _joined([torch.load(file, sitting.device, mmap=True) for file in files])


def _joined(tables: list[Table]) -> Table:
    return {name: torch.cat([table[name] for table in tables]) for name in tables[0]}


class Fit:
    """Seeded steps on a few layers, which go on from their checkpoint if there is one."""

    def __init__(
        self, learnt: nn.Module, loss: Callable[[], Tensor], rates: Rates, seed: int, file: Path
    ) -> None:
        self._learnt, self._loss, self._rates = learnt, loss, rates
        self._seed, self._file, self.step = seed, file, 0
        self._optimiser = make_optimiser(learnt, nn.Identity(), rates)
        if file.exists():
            saved = torch.load(file, "cpu", mmap=True)
            learnt.load_state_dict(saved["learnt"])
            self.step = saved["step"]
            if self.step < rates.steps:
                self._optimiser.load_state_dict(saved["optimiser"])

    def run(self) -> Iterator[Tensor]:
        self._learnt.train()
        while self.step < self._rates.steps:
            torch.manual_seed(self._seed * self._rates.steps + self.step)
            self._optimiser.zero_grad()
            loss = self._loss()
            loss.backward()
            set_rate(self._optimiser, self._rates, (self.step + 0.5) / self._rates.steps)
            self._optimiser.step()
            self.step += 1
            yield loss.detach()
        self._learnt.eval()

    def save(self) -> None:
        moments = self._optimiser.state_dict() if self.step < self._rates.steps else None
        state = {"step": self.step, "learnt": self._learnt.state_dict(), "optimiser": moments}
        save_whole(state, self._file)
