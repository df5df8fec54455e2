"""Stretches of a track that show one person: cut where the look changes, and joined again."""

from dataclasses import dataclass, field

import numpy as np

from reid.crops import Floats
from reid.model_file import Thresholds
from tracker.association import VECTOR_LIFETIME_SECONDS
from tracker.boxes import areas, intersections
from tracker.crop_choice import CropChoice
from tracker.sightings import BOX, Sighting

EVIDENCE = 0.6
"""How much view quality must add up before a look is trusted: one very good view, or a few."""
HIDING_SECONDS = 1.2
GLIMPSE_EVIDENCE, GLIMPSE_SECONDS = 0.25, 0.5
DOUBLED_SECONDS, DOUBLED_SHARE = 0.9, 0.7
"""The detector can box one person twice for a moment, and the second box may take them over."""
HEIGHTS_PER_SECOND = 1.5
"""The fastest that someone is taken to move between two pieces."""


@dataclass(eq=False)
class Piece:
    boxes: list[tuple[float, int, Floats]] = field(default_factory=list)
    choice: CropChoice = field(default_factory=CropChoice)
    weight: float = 0
    key: int | None = None
    """Given once it has been reported."""
    _total: Floats | None = None

    @property
    def start(self) -> float:
        return self.boxes[0][0]

    @property
    def end(self) -> float:
        return self.boxes[-1][0]

    @property
    def look(self) -> Floats:
        assert self._total is not None
        return self._total / np.linalg.norm(self._total)

    def add_look(self, vector: Floats, weight: float) -> None:
        self._total = weight * vector if self._total is None else self._total + weight * vector
        self.weight += weight

    def add_boxes(self, other: "Piece") -> None:
        by_time = {box[0]: box for box in other.boxes + self.boxes}
        self.boxes = [by_time[seconds] for seconds in sorted(by_time)]

    def absorb(self, other: "Piece") -> None:
        self.add_boxes(other)
        self.add_look(other.look, other.weight)
        self.choice.absorb(other.choice)
        self.key = self.key or other.key

    def could_continue(self, earlier: "Piece", longest_gap: float) -> bool:
        gap, last, first = self.start - earlier.end, earlier.boxes[-1][2], self.boxes[0][2]
        if gap <= 0:
            takes_over = earlier.start < self.start and earlier.end < self.end
            return takes_over and -gap <= DOUBLED_SECONDS and self._shared(earlier) >= DOUBLED_SHARE
        step = np.linalg.norm((first - last).reshape(2, 2).mean(0))
        height = max(first[3] - first[1], last[3] - last[1])
        return bool(gap <= longest_gap and step <= height * (0.5 + HEIGHTS_PER_SECOND * gap))

    def completes(self, earlier: "Piece") -> bool:
        """Say whether this starts where someone who had only begun to show was last seen."""
        is_glimpse, gap = earlier.weight < GLIMPSE_EVIDENCE, self.start - earlier.end
        return is_glimpse and 0 < gap <= GLIMPSE_SECONDS and self._shared(earlier) >= 0.5

    def _shared(self, earlier: "Piece") -> float:
        """Say how much of the smaller box lies in the other, where two pieces meet."""
        own = next(box for box in self.boxes if box[0] >= earlier.end)
        boxes = np.stack([earlier.boxes[-1][2], own[2]])
        return float(intersections(boxes[:1], boxes[1:]).item() / areas(boxes).min())

    def as_sighting(self) -> Sighting:
        return Sighting(np.array(self.boxes, BOX), self.choice.crops, self.key)


class Track:
    """A view unlike the rest starts a doubtful piece, which later views confirm or take back."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._least = thresholds.possible
        self.piece = Piece()
        self._doubtful: Piece | None = None
        self._agreed_at = -np.inf

    @property
    def newest(self) -> Piece:
        return self._doubtful or self.piece

    def see(self, seconds: float, vector: Floats, weight: float) -> Piece | None:
        """Take the look of the next box. Return the piece that this cuts off, if any."""
        piece, doubtful = self.piece, self._doubtful
        if piece.weight < EVIDENCE or piece.look @ vector >= self._least:
            self.end().add_look(vector, weight)
            self._agreed_at = seconds
            return None
        self._doubtful = doubtful = doubtful or Piece()
        doubtful.add_look(vector, weight)
        changed_at = doubtful.start if doubtful.boxes else seconds
        # Someone who is going behind a post looks like another for a moment, in poor views.
        needed = EVIDENCE * (1 if seconds - changed_at >= HIDING_SECONDS else 2)
        if doubtful.weight < needed or doubtful.look @ piece.look >= self._least:
            return None
        # The boxes between the last look that agreed and the first that did not may show either.
        sure_until = max(self._agreed_at, changed_at - VECTOR_LIFETIME_SECONDS, piece.start)
        piece.boxes = [box for box in piece.boxes if box[0] <= sure_until]
        self.piece, self._doubtful, self._agreed_at = doubtful, None, seconds
        return piece

    def end(self) -> Piece:
        """Unconfirmed boxes stay with the track, but their crops may show someone else."""
        if self._doubtful:
            self.piece.add_boxes(self._doubtful)
            self._doubtful = None
        return self.piece
