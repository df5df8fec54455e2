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
_DATE_FOLDER = re.compile(rf"{_DATE}|(19|20)\d\d([-_.]\d\d)?")
_CHANNEL = re.compile(r"(?<![a-z])(ch|channel|cam|camera)[-_ ]?\d{1,3}(?!\d)", re.I)
_CHUNK_NUMBER = re.compile(
    r"((?<!\d)(0\d{2,}|\d{4,})|(?<![a-z])(part|seg|chunk)[-_ ]?\d+|\(\d+\))$", re.I
)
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
    folders = [_camera_folder(path) for path in paths]
    channels = [_channel(path.stem) for path in paths]
    channels_in: dict[str, set[str | None]] = defaultdict(set)
    for folder, channel in zip(folders, channels, strict=True):
        channels_in[folder].add(channel)

    cameras = []
    for path, folder, channel in zip(paths, folders, channels, strict=True):
        if not folder:
            cameras.append(channel or _shared_part(path.stem) or fallback)
        elif channel and len(channels_in[folder] - {None}) > 1:
            cameras.append(f"{folder} {channel}")
        else:
            cameras.append(folder)
    return cameras


def _camera_folder(path: PurePath) -> str:
    """Leave out the folders that DVRs make for each day or hour."""
    kept: list[str] = []
    after_date = False
    for part in path.parent.parts:
        if _DATE_FOLDER.fullmatch(part):
            after_date = True
        elif not (after_date and kept and part.isdigit()):
            kept.append(part)
    return " ".join(kept)


def _channel(stem: str) -> str | None:
    """Keep what precedes the channel too, since two DVRs both have a channel 1."""
    name = _TIME.sub("", stem)
    found = _CHANNEL.search(name)
    return name[: found.end()].strip(_SEPARATORS) if found else None


def _shared_part(stem: str) -> str:
    """Drop what differs between one camera's chunks: a time, or a running number."""
    if time := _TIME.search(stem):
        return stem[: time.start()].strip(_SEPARATORS) or _TIME.sub("", stem).strip(_SEPARATORS)
    return _CHUNK_NUMBER.sub("", stem).strip(_SEPARATORS)
