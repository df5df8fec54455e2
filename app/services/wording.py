"""Amounts and times, as every page, command and report words them."""

import time
from datetime import datetime

from app.errors import UserError


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def ago(moment: datetime) -> str:
    return f"{duration(max(0, time.time() - moment.timestamp()))} ago"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clock_time(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def full_time(moment: datetime | None) -> str:
    return f"{moment:%F %T %Z}" if moment else "unknown"


def checked_text(text: str, what: str, longest: int, shortest: int = 0) -> str:
    if not shortest <= len(text := text.strip()) <= longest:
        raise UserError(f"{what} needs {shortest} to {longest:,} characters.")
    return text
