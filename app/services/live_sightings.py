"""One live recording's sightings: matched against watches and stored while they still grow."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, joinedload

from app.services import alerts
from app.services.live_recordings import crop_folder
from app.services.recordings import add_sightings, place_in_time, with_crops
from app.services.site import Site
from reid.crops import Floats
from storage import encoders
from storage.schema import Crop, Discard, Recording, Sighting, Watch
from tracker.sightings import Sighting as Tracked

CROPS_AGAIN_AT = 3
"""Crops are stored afresh each time that a sighting has grown this many times as long."""
_APPEARANCE = "vector", "is_monochrome", "upper_colours", "lower_colours"


@dataclass
class _Entry:
    tracked: Tracked
    is_open: bool = True
    id: int | None = None
    stored: Tracked | None = None
    cropped: Tracked | None = None
    """The version whose crops are in the store."""
    tried: dict[int, object] = field(default_factory=dict)
    """For each watch, the crops that it was last compared with."""
    hits: dict[int, tuple[Watch, float]] = field(default_factory=dict)
    alerted: set[int] = field(default_factory=set)


class LiveSightings:
    """The analysing thread calls `report` and `id_of`. One other thread calls the rest."""

    def __init__(self, site: Site, folder: str, passers_by: dict[object, Floats]) -> None:
        self._site, self._folder, self._passers_by = site, folder, passers_by
        self._reported: dict[int, tuple[Tracked, bool]] = {}
        self._entries: dict[int, _Entry] = {}
        self._lock = threading.Lock()

    def report(self, unfinished: list[Tracked], ended: list[Tracked]) -> None:
        with self._lock:
            for tracked, is_open in (
                *((t, True) for t in unfinished),
                *((t, False) for t in ended),
            ):
                self._reported[tracked.key or -id(tracked)] = tracked, is_open

    def id_of(self, key: int | None) -> int | None:
        return entry.id if key and (entry := self._entries.get(key)) else None

    def match(self, watches: Sequence[Watch]) -> bool:
        """Take in what has been reported, and say whether an alert waits to be stored."""
        with self._lock:
            reported, self._reported = self._reported, {}
        for key, (tracked, is_open) in reported.items():
            entry = self._entries.setdefault(key, _Entry(tracked))
            entry.tracked, entry.is_open = tracked, is_open
            self._passers_by.pop((self._folder, key), None)
            self._passers_by[self._folder, key] = tracked.vector
        for oldest in list(self._passers_by)[: -alerts.PASSERS_BY]:
            del self._passers_by[oldest]
        for key, entry in self._entries.items():
            for watch in watches:
                self._compare(key, entry, watch)
        return any(entry.hits for entry in self._entries.values())

    def prepare(self) -> "Changes":
        """Write the crops that the next commit will point at."""
        changes = Changes(self._site, self._entries.pop)
        try:
            for key, entry in self._entries.items():
                if entry.stored is not entry.tracked or entry.hits:
                    folder, due = crop_folder(self._folder), _needs_crops(entry)
                    fresh = with_crops(self._site, folder, entry.tracked) if due else None
                    changes.add(key, entry, fresh)
        except OSError:
            changes.abandon()
            raise
        return changes

    def has_newcomer(self) -> bool:
        return any(entry.id is None for entry in self._entries.values())

    def drop_ended(self) -> None:
        self._entries = {
            key: entry for key, entry in self._entries.items() if entry.is_open or entry.hits
        }

    def _compare(self, key: int, entry: _Entry, watch: Watch) -> None:
        crops = _crop_times(entry.tracked)
        if (
            watch.id in entry.alerted
            or watch.id in entry.hits
            or entry.tried.get(watch.id) == crops
        ):
            return
        entry.tried[watch.id], own = crops, (self._folder, key)
        vector = self._passers_by.get(own)
        others = [other for whose, other in self._passers_by.items() if whose != own]
        if vector is not None and alerts.is_hit(self._site, watch, vector, len(crops), others):
            entry.hits[watch.id] = watch, max(crops)


class Changes:
    """One commit's worth. Nothing in memory changes until it is known to have succeeded."""

    def __init__(self, site: Site, forget: Callable[[int], object]) -> None:
        self._site, self._forget = site, forget
        self._parts: list[tuple[int, _Entry, Sighting | None]] = []
        self._written: list[str] = []
        self._ids: dict[int, int] = {}

    def add(self, key: int, entry: _Entry, fresh: Sighting | None) -> None:
        self._parts.append((key, entry, fresh))
        self._written += [crop.media_key for crop in fresh.crops] if fresh else []

    def store(self, session: Session, recording: Recording) -> None:
        if not self._parts:
            return
        encoder_id = encoders.require(session, self._site.encoder_file.sha256).id
        known = Sighting.id.in_([entry.id for _, entry, _ in self._parts if entry.id])
        stored = select(Sighting).where(known).options(joinedload(Sighting.link))
        rows, hits = {row.id: row for row in session.scalars(stored)}, []
        new = {key: fresh for key, entry, fresh in self._parts if fresh and entry.id is None}
        if new:
            add_sightings(session, recording, encoder_id, list(new.values()))
        for key, entry, fresh in self._parts:
            if (row := rows.get(entry.id or 0)) is not None:
                with session.no_autoflush:  # One flush for all costs far less than one for each.
                    self._update(session, row, entry.tracked, fresh)
                    place_in_time(row, recording)
            elif (row := new.get(key)) is None:  # It has been erased.
                session.add_all(
                    Discard(media_key=c.media_key) for c in (fresh.crops if fresh else ())
                )
                continue
            if not entry.is_open:
                row.link.is_stale = True
            row.is_open = entry.is_open
            hits += [(watch, row, seconds) for watch, seconds in entry.hits.values()]
        session.flush()
        self._ids = {key: row.id for key, row in new.items()}
        for hit in hits:
            alerts.raise_once(session, *hit)

    def succeed(self) -> None:
        for key, entry, fresh in self._parts:
            entry.id, entry.stored = self._ids.get(key, entry.id), entry.tracked
            entry.cropped = entry.tracked if fresh else entry.cropped
            entry.alerted, entry.hits = entry.alerted | entry.hits.keys(), {}
            if not entry.is_open:
                self._forget(key)

    def abandon(self) -> None:
        for written in self._written:
            self._site.store.media.delete(written)

    def _update(
        self, session: Session, row: Sighting, tracked: Tracked, fresh: Sighting | None
    ) -> None:
        row.start_seconds, row.end_seconds = tracked.start, tracked.end
        row.boxes = tracked.boxes.tobytes()
        if fresh:
            old = delete(Crop).filter_by(sighting_id=row.id).returning(Crop.media_key)
            session.add_all([Discard(media_key=key) for key in session.scalars(old)])
            for crop in fresh.crops:
                crop.sighting_id = row.id
            session.add_all(fresh.crops)
            for name in _APPEARANCE:
                setattr(row, name, getattr(fresh, name))
            row.link.is_stale = True


def _needs_crops(entry: _Entry) -> bool:
    tracked, cropped = entry.tracked, entry.cropped
    if cropped is None:
        return True
    has_grown = tracked.end - tracked.start >= CROPS_AGAIN_AT * (cropped.end - cropped.start)
    is_due = has_grown or bool(entry.hits) or not entry.is_open
    return is_due and _crop_times(tracked) != _crop_times(cropped)


def _crop_times(tracked: Tracked) -> list[float]:
    return [crop.seconds for crop in tracked.crops]
