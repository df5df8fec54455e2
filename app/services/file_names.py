"""What the names of DVR exports say about their camera and start time."""

import re
from collections import defaultdict
from datetime import datetime
from pathlib import PurePath

_DATE = r"((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
_TIME = re.compile(
    rf"(?<!\d){_DATE}(?:[-_. T]{{0,3}}| at )(\d\d?(?=\D)|\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)"
    r"(?:\.?(?P<thousandths>\d{3}))?(?!\d)"
    r"(?:[-_\s]?(?P<half>[ap]m)(?![a-z])|(?P<zone>Z(?![a-z])|(?:\+\d\d:?|-\d\d:)\d\d(?![\d:])))?",
    re.I,
)
# These only tell chunks from cameras, so they may be too ambiguous to give a start.
_DATE_LIKE = re.compile(
    rf"(?<![a-z\d])({_DATE}|\d\d?[-_.]\d\d?[-_.](19|20)\d\d|\d{{6,}}|\d\d([-.:]\d\d)+(?![\d.]))",
    re.I,
)
_DATE_FOLDERS = re.compile(
    r"(?<![^/])((19|20)\d\d([-_./]?\d\d){0,2}|\d\d[-_.]\d\d[-_.](19|20)\d\d)(/?[0-2]\d)?(?![^/])"
)
_CHANNEL = re.compile(r"(?<![a-z])(ch|channel|cam|camera)[-_ ]?\d{1,3}(?!\d)", re.I)
_PART = re.compile(r"((?<![a-z])(part|seg|chunk)[-_ ]?\d+|\(\d+\))$", re.I)
_NUMBERED = re.compile(r"(.*?)(\d{3,})")
_SEPARATORS = " -_."


def start_in_name(stem: str) -> datetime | None:
    """Read a year-first date and time. Other orders are ambiguous, and are not guessed at."""
    for found in _TIME.finditer(stem):
        year, month, day, hour, minute, second = found.groups()[:6]
        hours = int(hour)
        if found["half"]:
            hours = hours % 12 + (12 if found["half"].lower() == "pm" else 0)
        time = f"{hours:02}:{minute}:{second}.{found['thousandths'] or 0}{found['zone'] or ''}"
        try:
            return datetime.fromisoformat(f"{year}-{month}-{day}T{time.upper()}")
        except ValueError:
            continue
    return None


def group_into_cameras(paths: list[PurePath], fallback: str) -> list[str]:
    """Name the camera of each file, given its path below the imported folder."""
    folders = [camera_folder(path.parent) for path in paths]
    channels = [_channel(path.stem) for path in paths]
    names = _without_running_numbers([path.stem for path in paths])
    channels_in: dict[str, set[str | None]] = defaultdict(set)
    for folder, channel in zip(folders, channels, strict=True):
        channels_in[folder].add(channel)

    cameras = []
    for folder, channel, name in zip(folders, channels, names, strict=True):
        if not folder:
            cameras.append(channel or name or fallback)
        elif channel and len(channels_in[folder] - {None}) > 1:
            cameras.append(f"{folder} {channel}")
        else:
            cameras.append(folder)
    return cameras


def camera_folder(folder: PurePath) -> str:
    """Leave out the folders that DVRs make for each day and hour."""
    parts = _DATE_FOLDERS.sub("", folder.as_posix()).split("/")
    return " ".join(part for part in parts if part not in ("", "."))


def _channel(stem: str) -> str | None:
    """Keep what precedes the channel too, since two DVRs both have a channel 1."""
    name = _TIME.sub("", stem)
    found = _CHANNEL.search(name)
    if found is None:
        return None
    return (_DATE_LIKE.sub("", name[: found.start()]) + found[0]).strip(_SEPARATORS)


def _without_time(stem: str) -> str | None:
    time = _TIME.search(stem) or _DATE_LIKE.search(stem)
    if time is None:
        return None
    after = re.sub(r"\[.*?\]", "", _DATE_LIKE.sub("", stem[time.end() :]))
    return stem[: time.start()].strip(_SEPARATORS) or after.strip(_SEPARATORS)


def _without_running_numbers(stems: list[str]) -> list[str]:
    """Drop what differs between one camera's chunks.

    `room101` and `room102` are cameras, but not if there is also a `room001`.
    """
    numbered = [_NUMBERED.fullmatch(stem) for stem in stems]
    counting = {n[1] for n in numbered if n and (n[2].startswith("0") or len(n[2]) > 3)}
    names = []
    for stem, number in zip(stems, numbered, strict=True):
        name = _without_time(stem)
        if name is None:
            name = number[1] if number and number[1] in counting else _PART.sub("", stem)
        names.append(name.strip(_SEPARATORS))
    return names
