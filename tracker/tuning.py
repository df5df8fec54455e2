"""What the tracker may be told. It stands alone because importing the tracker takes a second."""

from dataclasses import dataclass

CONTINUE_SCORE_SHARE = 0.5


@dataclass(frozen=True)
class Tuning:
    frames_per_second: float
    min_score: float
    memory_seconds: float
    motion_gate: bool

    @property
    def continue_score(self) -> float:
        """A detection that is too unsure to start a track may still continue one."""
        return self.min_score * CONTINUE_SCORE_SHARE
