"""The tables. A change here needs a migration in `migrations/versions`."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import JSON, Enum, ForeignKey, MetaData
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from storage.columns import HalfVector, UtcTime, Vector, now

# People write ids down, so a deleted row's id must never come to mean another.
NEVER_REUSE_IDS = {"sqlite_autoincrement": True}


class JobStatus(StrEnum):
    queued = "queued"
    running = "running"
    indexed = "indexed"
    partial = "partial"
    duplicate = "duplicate"
    refused = "refused"


class StartSource(StrEnum):
    """Where a recording's start time came from."""

    unknown = "unknown"
    file_name = "file_name"
    metadata = "metadata"
    operator = "operator"


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        datetime: UtcTime,
        StrEnum: Enum(StrEnum, native_enum=False, length=20),
    }


class Encoder(Base):
    """The model that made a vector. Vectors of two models cannot be compared."""

    __tablename__ = "encoders"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    is_current: Mapped[bool] = mapped_column(default=False)
    turn: Mapped[int] = mapped_column(default=0)
    """Rises each time that re-embedding starts over, so that caches notice."""
    reembedded_through: Mapped[int] = mapped_column(default=0)
    """The last sighting that re-embedding with this encoder has reached."""


class Camera(Base):
    __tablename__ = "cameras"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    time_zone: Mapped[str]
    clock_offset_seconds: Mapped[float] = mapped_column(default=0)
    """Added to the camera's clock to give the true time."""


class Recording(Base):
    __tablename__ = "recordings"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"), index=True)
    file_name: Mapped[str]
    media_key: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    media_stamp: Mapped[str]
    """Shows, without hashing it again, whether the file has been replaced."""
    started_at: Mapped[datetime | None]
    """By the camera's own clock."""
    start_source: Mapped[StartSource]
    detector: Mapped[str]
    seconds: Mapped[float] = mapped_column(default=0)
    frame_count: Mapped[int] = mapped_column(default=0)
    seek_table: Mapped[bytes | None] = mapped_column(deferred=True)
    """Where timestamps cannot be sought: little-endian uint64 packet and float64 seconds pairs."""
    is_complete: Mapped[bool] = mapped_column(default=False)

    camera: Mapped[Camera] = relationship(lazy="joined")

    def time_at(self, seconds: float) -> datetime | None:
        """Return the true time at an offset, in the camera's zone, if the start is known."""
        if self.started_at is None:
            return None
        moment = self.started_at + timedelta(seconds=seconds + self.camera.clock_offset_seconds)
        return moment.astimezone(ZoneInfo(self.camera.time_zone))


class Person(Base):
    __tablename__ = "people"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)


class Sighting(Base):
    __tablename__ = "sightings"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    recording_id: Mapped[int] = mapped_column(ForeignKey("recordings.id"), index=True)
    start_seconds: Mapped[float]
    end_seconds: Mapped[float]
    encoder_id: Mapped[int] = mapped_column(ForeignKey("encoders.id"), index=True)
    vector: Mapped[Vector] = mapped_column(HalfVector)
    boxes: Mapped[bytes] = mapped_column(deferred=True)
    """Little-endian records: float64 seconds, uint32 frame, float32 left, top, right, bottom."""

    recording: Mapped[Recording] = relationship()
    crops: Mapped[list["Crop"]] = relationship(order_by="Crop.quality.desc()", passive_deletes=True)
    link: Mapped["Link"] = relationship(passive_deletes=True)


class Crop(Base):
    __tablename__ = "crops"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    sighting_id: Mapped[int] = mapped_column(
        ForeignKey("sightings.id", ondelete="CASCADE"), index=True
    )
    seconds: Mapped[float]
    quality: Mapped[float]
    media_key: Mapped[str]
    vector: Mapped[Vector] = mapped_column(HalfVector, deferred=True)
    """Made by the sighting's encoder."""


class Link(Base):
    """Says that a sighting shows a person."""

    __tablename__ = "links"

    sighting_id: Mapped[int] = mapped_column(
        ForeignKey("sightings.id", ondelete="CASCADE"), primary_key=True
    )
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    score: Mapped[float | None]
    """None for a person's first sighting."""
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Job(Base):
    """A file to index, and afterwards what came of it."""

    __tablename__ = "jobs"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    file_name: Mapped[str]
    media_key: Mapped[str]
    camera_name: Mapped[str]
    started_at: Mapped[datetime | None]
    start_source: Mapped[StartSource]
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)

    status: Mapped[JobStatus] = mapped_column(default=JobStatus.queued, index=True)
    message: Mapped[str] = mapped_column(default="")
    recording_id: Mapped[int | None] = mapped_column(ForeignKey("recordings.id"), index=True)
    footage_seconds: Mapped[float] = mapped_column(default=0)
    done_seconds: Mapped[float] = mapped_column(default=0)
    work_seconds: Mapped[float] = mapped_column(default=0)
    sighting_count: Mapped[int] = mapped_column(default=0)

    claim: Mapped[str | None]
    """A token that only the process running the job knows."""
    heartbeat_at: Mapped[datetime | None]
    attempts: Mapped[int] = mapped_column(default=0)


class Event(Base):
    """Who asked for what."""

    __tablename__ = "events"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    actor: Mapped[str]
    action: Mapped[str]
    details: Mapped[dict[str, Any]] = mapped_column(JSON)
