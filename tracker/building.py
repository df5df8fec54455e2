"""From one camera's detections to its sightings."""

from collections import deque
from itertools import count, pairwise
from statistics import fmean

import numpy as np

from reid.crops import Floats, Pixels
from reid.encoder import Encoder
from tracker.association import Associator
from tracker.crop_choice import cut_crop, is_at_edge, view_quality
from tracker.detection.detector import Detections
from tracker.frames import Frame
from tracker.pieces import Piece, Track
from tracker.sightings import Sighting

MIN_SEEN_SECONDS = 0.5
"""Briefer tracks are noise. Each detection stands for the usual time between frames."""
FRAMES_TIMED = 12
LONGEST_SIGHTING_SECONDS = 600
"""Someone who stays longer gets a new sighting, which keeps memory flat."""
EDGE_TRUST = 0.1
"""A head or an arm coming into the picture looks unlike its owner, and must not cut a track."""
SETTLING_SECONDS = 1.5
"""How long the piece that may continue another is given to show its look."""


class _FrameVectors:
    """Cuts out and embeds a frame's detections when they are asked for, and none of them twice."""

    def __init__(self, encoder: Encoder, frame: Frame, detections: Detections) -> None:
        self.detections = detections
        self.crops: dict[int, Pixels] = {}
        self.known: dict[int, Floats] = {}
        self._encoder, self._frame = encoder, frame

    def __call__(self, indices: list[int]) -> Floats:
        missing = [index for index in indices if index not in self.known]
        self.crops |= {i: cut_crop(self._frame, self.detections.xyxy[i]) for i in missing}
        vectors = self._encoder.embed([self.crops[index] for index in missing])
        self.known.update(zip(missing, vectors, strict=True))
        return np.array([self.known[index] for index in indices], np.float32)


class SightingBuilder:
    """Hands over each sighting once nothing can continue it."""

    def __init__(self, encoder: Encoder, associator: Associator, memory_seconds: float) -> None:
        self._encoder, self._associator, self._memory_seconds = encoder, associator, memory_seconds
        self._thresholds = encoder.model.card.thresholds
        self._tracks: dict[int, Track] = {}
        self._ended: list[Piece] = []
        self._times: deque[float] = deque(maxlen=FRAMES_TIMED)
        self._vectors: _FrameVectors | None = None
        self._keys = count(1)

    def update(self, frame: Frame, detections: Detections) -> list[Sighting]:
        """Where nothing has moved, pass the same detections again."""
        seconds, last = frame.seconds, self._vectors
        self._times.append(seconds)
        if last and last.detections is detections:
            vectors = last
        else:
            vectors = self._vectors = _FrameVectors(self._encoder, frame, detections)
        live = self._associator.update(seconds, detections, vectors)
        done = []
        for track_id, track in list(self._tracks.items()):
            if track_id not in live:
                self._ended.append(self._tracks.pop(track_id).end())
            elif seconds - track.piece.start >= LONGEST_SIGHTING_SECONDS:
                done.append(self._tracks.pop(track_id).end())

        views = view_quality(detections, *frame.size).tolist()
        trust = np.where(is_at_edge(detections.xyxy, *frame.size), EDGE_TRUST, 1).tolist()
        seen = {
            index: self._tracks.setdefault(track_id, Track(self._thresholds))
            for track_id, index in live.items()
            if index is not None
        }
        fresh = [
            index for index, track in seen.items() if vectors is not last or not track.piece.boxes
        ]
        vectors([i for i in fresh if seen[i].newest.choice.needs(seconds, views[i])])
        for index, track in seen.items():
            if index in fresh and (vector := vectors.known.get(index)) is not None:
                if cut_off := track.see(seconds, vector, views[index] * trust[index]):
                    self._ended.append(cut_off)
                track.newest.choice.offer(seconds, views[index], vectors.crops[index], vector)
            track.newest.boxes.append((seconds, frame.number, detections.xyxy[index]))
        return self._sightings(
            done + self._settle(seconds - self._memory_seconds - SETTLING_SECONDS)
        )

    def finish(self) -> list[Sighting]:
        self._ended += [track.end() for track in self._tracks.values()]
        self._tracks.clear()
        return self._sightings(self._settle(np.inf))

    def unfinished(self) -> list[Piece]:
        """Give a key to each piece that is long enough, and return those that have not ended.

        Operators may use a reported sighting at once, so two of those are never joined.
        """
        usual = self._usual_interval()
        for piece in self._pieces():
            if piece.key is None and len(piece.boxes) * usual >= MIN_SEEN_SECONDS:
                self._take_up(piece)
                piece.key = piece.key or next(self._keys)
        return [piece for piece in self._pieces() if piece.key]

    def settled_until(self) -> float:
        """Every sighting that is still to come starts at this time or later."""
        return min((piece.start for piece in self._pieces()), default=self._times[-1])

    def in_view(self) -> list[tuple[int | None, Floats]]:
        """Return the latest frame's boxes, with their pieces' keys."""
        pieces = (track.newest for track in self._tracks.values())
        return [(p.key, p.boxes[-1][2]) for p in pieces if p.end == self._times[-1]]

    def _pieces(self) -> list[Piece]:
        return [*self._ended, *(track.piece for track in self._tracks.values())]

    def _take_up(self, piece: Piece) -> None:
        """Join a piece to the likest one that it follows, without waiting for that to settle."""
        hidden = {t.piece: id_ for id_, t in self._tracks.items() if t.newest is t.piece}
        earlier = [
            other
            for other in (*self._ended, *hidden)
            if other.end < self._times[-1] and self._continues(piece, other)
        ]
        if piece in self._pieces() and earlier:
            piece.absorb(likest := max(earlier, key=lambda other: float(other.look @ piece.look)))
            if likest in hidden:
                del self._tracks[hidden[likest]]
            else:
                self._ended.remove(likest)

    def _settle(self, ended_by: float) -> list[Piece]:
        """Join each piece that is due to the likest one that follows it, or else return it."""
        done = []
        for piece in sorted((p for p in self._ended if p.end <= ended_by), key=lambda p: p.end):
            self._ended.remove(piece)
            if later := [other for other in self._pieces() if self._continues(other, piece)]:
                max(later, key=lambda other: float(other.look @ piece.look)).absorb(piece)
            else:
                done.append(piece)
        return done

    def _continues(self, later: Piece, earlier: Piece) -> bool:
        if (later.key and earlier.key) or not later.could_continue(earlier, self._memory_seconds):
            return False
        return bool(later.look @ earlier.look >= self._thresholds.strong) or later.completes(
            earlier
        )

    def _sightings(self, pieces: list[Piece]) -> list[Sighting]:
        usual = self._usual_interval()
        return [
            p.as_sighting() for p in pieces if p.key or len(p.boxes) * usual >= MIN_SEEN_SECONDS
        ]

    def _usual_interval(self) -> float:
        intervals = sorted(later - earlier for earlier, later in pairwise(self._times))
        return fmean(intervals[:-1] or intervals or [0])  # The longest may be a gap in the footage.
