"""The facts of an export: what each clip shows, where it came from, and who vouched for it."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sqlalchemy import select

from app.services import decisions
from app.services.cases import Entry
from app.services.clocks import corrections_of, stated_rate
from app.services.site import Site
from app.services.start_times import describe_source, stated_start
from reid.crops import Pixels
from storage.columns import now
from storage.schema import Camera, Case, Encoder, Recording, Segment, Sighting

FORMAT = 1
CAUTION = (
    "Matches are suggestions by appearance, which is mostly clothing and build. They do not "
    "identify anyone. Only the sightings marked as confirmed were checked by an operator."
)
_FORMULA_STARTS = ("=", "+", "-", "@")

Facts = dict[str, Any]


@dataclass(frozen=True)
class Exhibit:
    entry: Entry
    sighting: Sighting
    link_score: float | None
    picture: Pixels
    clip: str
    clip_begins: float
    original: str | None
    original_begins: float | None
    segments: Sequence[Segment]
    """The files that a live sighting's clips were cut from."""


def describe(site: Site, case: Case, exhibits: Sequence[Exhibit], blur: bool, actor: str) -> Facts:
    recordings = {e.sighting.recording_id: e.sighting.recording for e in exhibits}
    cameras = {recording.camera_id: recording.camera for recording in recordings.values()}
    used = Encoder.id.in_({exhibit.sighting.encoder_id for exhibit in exhibits})
    with site.store.database.read() as session:
        encoders = [
            {"name": encoder.name, "sha256": encoder.sha256}
            for encoder in session.scalars(select(Encoder).where(used))
        ]
    made = decisions.about(site, [exhibit.sighting.id for exhibit in exhibits], limit=None)
    return {
        "format": FORMAT,
        "case": {"id": case.id, "name": case.name, "notes": case.notes},
        "exported_by": actor,
        "exported_at": now().astimezone(site.settings.time_zone),
        "bystanders_blurred": blur,
        "caution": CAUTION,
        "crosscam_version": version("crosscam"),
        "encoders": encoders,
        "cameras": [_camera(site, camera) for camera in cameras.values()],
        "sources": [_source(recording, exhibits) for recording in recordings.values()],
        "sightings": [_sighting(exhibit) for exhibit in exhibits],
        "decisions": [{"what": d.description, "by": d.actor, "at": d.created_at} for d in made],
    }


def write_table(facts: Facts, target: Path) -> None:
    with target.open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.DictWriter(file, facts["sightings"][0])
        table.writeheader()
        table.writerows({k: _cell(v) for k, v in row.items()} for row in facts["sightings"])


def iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"  # A spreadsheet would run it.
    return iso(value) if isinstance(value, datetime) else value


def _camera(site: Site, camera: Camera) -> Facts:
    return {
        "name": camera.name,
        "time_zone": camera.time_zone,
        "clock_offset_seconds": camera.clock_offset_seconds,
        "corrections": [
            {"what": correction.description, "by": correction.actor, "at": correction.created_at}
            for correction in corrections_of(site, camera.id)
        ],
    }


def _source(recording: Recording, exhibits: Sequence[Exhibit]) -> Facts:
    used = (s for e in exhibits for s in e.segments if s.recording_id == recording.id)
    segments = {segment.start_seconds: segment for segment in used}
    stated = stated_start(recording)
    rate = stated_rate(recording)
    return {
        "file": recording.file_name,
        "sha256": _file_hash(recording),
        "segments": [
            {"file": segment.media_key, "sha256": segment.sha256, "start_seconds": start}
            for start, segment in sorted(segments.items())
        ],
        "camera": recording.camera.name,
        "start": recording.time_at(0),
        "start_by_camera_clock": stated,
        "clock_offset_applies": not recording.is_live,
        "start_source": describe_source(recording.start_source, stated),
        "stated_frame_rate": rate and round(rate, 3),
        "true_frame_rate": rate and round(rate / recording.time_scale, 3),
        "detector": recording.detector,
    }


def _file_hash(recording: Recording) -> str | None:
    return None if recording.is_live else recording.sha256


def _sighting(exhibit: Exhibit) -> Facts:
    seen, confirmation = exhibit.entry.seen, exhibit.entry.confirmation
    return {
        "sighting_id": seen.sighting_id,
        "person_id": seen.person_id,
        "camera": seen.camera,
        "start": seen.start,
        "end": seen.end,
        "confirmed_by": confirmation and confirmation.actor,
        "confirmed_at": confirmation and confirmation.created_at,
        "link_score": exhibit.link_score and round(exhibit.link_score, 3),
        "is_monochrome": seen.is_monochrome,
        "note": exhibit.entry.note,
        "file": seen.file,
        "file_sha256": _file_hash(exhibit.sighting.recording),
        "start_seconds": seen.start_seconds,
        "end_seconds": seen.end_seconds,
        "clip": exhibit.clip,
        "clip_start_seconds": round(exhibit.clip_begins, 3),
        "original": exhibit.original,
        "original_start_seconds": exhibit.original_begins and round(exhibit.original_begins, 3),
    }
