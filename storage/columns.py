"""Column types that behave alike on every database."""

import re
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, DateTime, Dialect, Integer, LargeBinary, String, TypeDecorator

Vector = NDArray[np.float32]
HALF = np.dtype("<f2")
INT64 = BigInteger().with_variant(Integer(), "sqlite")
"""SQLite numbers rows only in an INTEGER column, which there is as wide."""
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def now() -> datetime:
    return datetime.now(UTC)


class CleanText(TypeDecorator[str]):
    """Marks what a database would refuse, NUL and lone surrogates, in rows and look-ups alike."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _NOT_TEXT.sub("\N{REPLACEMENT CHARACTER}", value)


class UtcTime(TypeDecorator[datetime]):
    """Takes any aware time, and gives it back in UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is not None and value.tzinfo is None:
            raise ValueError("A stored time needs a time zone.")
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class HalfVector(TypeDecorator[Vector]):
    """Little-endian float16, which moves a cosine by less than 0.001."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Vector | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.astype(HALF).tobytes()

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Vector | None:
        return None if value is None else np.frombuffer(value, HALF).astype(np.float32)

    def compare_values(self, x: Vector, y: Vector) -> bool:
        return np.array_equal(x, y)
