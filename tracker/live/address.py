"""A camera's address as people type it, as FFmpeg needs it, and as it may be shown."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote

SCHEMES = ("rtsp", "rtsps", "http", "https")
LONGEST_ADDRESS, LONGEST_LOG_IN = 1000, 127
"""FFmpeg cuts a longer user name and password short."""
HIDDEN = "***"

_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+)://(?P<rest>.*)", re.S)
_PLACE = re.compile(r"(?P<host>(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?)(?P<path>[/?].*)?")
_NUMERIC = re.compile(r"\d+(\.\d+){3}(:\d+)?|\[.*")
_SECRET_IN_PATH = re.compile(r"(?<=[=?;]).+|[A-Za-z0-9]{16,}")
_ENCODED = re.compile(r"(?:[^%]|%[0-9A-Fa-f]{2})*", re.S)


class BadAddress(Exception):
    """The message never repeats the address, which may hold a password."""


@dataclass(frozen=True)
class Url:
    scheme: str
    host: str
    path: str = field(repr=False)
    user: str | None = None
    password: str = field(default="", repr=False)

    def __str__(self) -> str:
        """Some cameras take a password or token in the path, so what may be one is hidden."""
        log_in = f"{self.user}:{HIDDEN}@" if self.password else f"{HIDDEN}@" * bool(self.user)
        return f"{self.scheme}://{log_in}{self.host}{_SECRET_IN_PATH.sub(HIDDEN, self.path)}"

    def readings(self) -> list[str]:
        """List what to try in turn, since `%40` in a password may be an @ or those three signs."""
        if self.user is None:
            return [self._with("")]
        typed = self.user, self.password
        decoded = [unquote(part) if _ENCODED.fullmatch(part) else part for part in typed]
        log_ins = dict.fromkeys(":".join(map(_encoded, each)) for each in (decoded, typed))
        return [self._with(f"{each}@") for each in log_ins if len(each) <= LONGEST_LOG_IN]

    def to_store(self) -> str:
        return self._with("" if self.user is None else f"{self.user}:{self.password}@")

    def _with(self, log_in: str) -> str:
        return f"{self.scheme}://{log_in}{self.host}{self.path}"


def parse(typed: str, user: str = "", password: str = "") -> Url | Path:
    """A path names a file to replay. A user and password given apart are taken exactly."""
    typed = typed.strip()
    if len(typed) > LONGEST_ADDRESS:
        raise BadAddress(f"An address has at most {LONGEST_ADDRESS:,} characters.")
    if not (found := _URL.fullmatch(typed)):
        return Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111
    if (scheme := found["scheme"].lower()) not in SCHEMES:
        raise BadAddress("An address starts with rtsp://, rtsps://, http:// or https://.")
    log_in, place = _split(found["rest"])
    own_user, _, own_password = log_in.partition(":")
    path = (place["path"] or "").replace(" ", "%20")
    url = Url(scheme, place["host"], path, own_user if log_in else None, own_password)
    if user or password:
        url = replace(url, user=_encoded(user) or own_user)
        url = replace(url, password=_encoded(password) or own_password)
    if not url.readings():
        raise BadAddress(f"A user name and password have at most {LONGEST_LOG_IN} characters.")
    return url


def _split(rest: str) -> tuple[str, re.Match[str]]:
    """Find the @ before the host. Others may be in the password, or in a field of the path."""
    splits = []
    for at in (-1, *(found.start() for found in re.finditer("@", rest))):
        if place := _PLACE.fullmatch(rest, at + 1):
            before, has_at, _ = (place["path"] or "").partition("@")
            if not has_at or "=" in before:
                splits.append((rest[: max(at, 0)], place))
    numeric = [split for split in splits if _NUMERIC.fullmatch(split[1]["host"])]
    if len(chosen := numeric or splits) > 1:
        raise BadAddress("It is unclear which @ comes before the host. Write the others as %40.")
    if not chosen:
        raise BadAddress("Write the address like rtsp://user:password@192.168.1.20:554/stream.")
    return chosen[0]


def _encoded(text: str) -> str:
    return quote(text, safe="!$&'()*,;")
