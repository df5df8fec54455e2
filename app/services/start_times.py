"""Reading local times, and saying where a recording's start came from."""

import re
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from app.errors import UserError
from app.services.wording import full_time
from storage.schema import Recording, StartSource

EARLIEST_YEAR, LATEST_YEAR = 1970, 2200
_TYPED = re.compile(r"(?:(?P<day>\d{4}[-/.]\d\d?[-/.]\d\d?)(?:T|\s+))?(?P<hour>\d\d?):(?P<rest>.+)")
_SOURCES = {
    StartSource.unknown: "unknown",
    StartSource.file_name: "file name",
    StartSource.metadata: "file metadata",
    StartSource.operator: "entered by hand",
    StartSource.live: "the server's clock",
}


def in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    """Read a time that names no zone as local."""
    if not EARLIEST_YEAR <= moment.year <= LATEST_YEAR:
        raise UserError(f"{moment} is not between the years {EARLIEST_YEAR} and {LATEST_YEAR}.")
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def exactly_in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    """Refuse a local time that a change of the clocks leaves in doubt."""
    local = in_zone(moment, zone)
    if doubt := _doubt(local):
        raise UserError(f"In {zone}, {moment} {doubt}. Add its offset: {local.isoformat(' ')}.")
    return local


def describe_source(source: StartSource, start: datetime | None) -> str:
    """`start` is in the zone that it was read in."""
    if (
        start
        and source not in (StartSource.metadata, StartSource.live)
        and (doubt := _doubt(start))
    ):
        return f"{_SOURCES[source]}; this time {doubt}, and is taken as UTC{start:%z}"
    return _SOURCES[source]


def stated_start(recording: Recording) -> datetime | None:
    """Return the start by the camera's own clock."""
    zone = ZoneInfo(recording.camera.time_zone)
    return recording.started_at and recording.started_at.astimezone(zone)


def describe_start(recording: Recording) -> str:
    if (start := stated_start(recording)) is None:
        return "unknown"
    return f"{full_time(start)} ({describe_source(recording.start_source, start)})"


def read_time(typed: str, near: datetime | None) -> datetime:
    """Read a date and time, or a time of day on whichever day puts it nearest to another."""
    found = _TYPED.fullmatch(typed.strip())
    try:
        if found and (found["day"] or near):
            clock = time.fromisoformat(f"{int(found['hour']):02}:{found['rest'].replace(' ', '')}")
            if near is None or found["day"]:
                return datetime.combine(date(*map(int, re.split(r"\D", found["day"]))), clock)
            days = (near.date() + timedelta(days=step) for step in (-1, 0, 1))
            wall = near.replace(tzinfo=None)
            options = (datetime.combine(day, clock) for day in days)
            return min(options, key=lambda option: abs(option.replace(tzinfo=None) - wall))
    except ValueError:
        pass
    raise UserError(f"Write the time like 2026-01-31 14:05:12{', or 14:05:12' if near else ''}.")


def _doubt(local: datetime) -> str | None:
    if local.replace(fold=0).utcoffset() == local.replace(fold=1).utcoffset():
        return None
    exists = local.astimezone(UTC).astimezone(local.tzinfo).time() == local.time()
    return f"{'occurs twice' if exists else 'is skipped'} when the clocks change"
