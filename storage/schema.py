"""The tables. A change here needs a migration in `migrations/versions`."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import JSON, Enum, ForeignKey, Index, MetaData, UniqueConstraint, case, false
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedColumn, mapped_column, relationship

from storage.columns import INT64, CleanText, HalfVector, UtcTime, Vector, now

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
    live = "live"
    """This computer's clock, as the video arrived."""


class Sensitivity(StrEnum):
    low = "low"
    normal = "normal"
    high = "high"


class AlertState(StrEnum):
    new = "new"
    acknowledged = "acknowledged"
    dismissed = "dismissed"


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
        int: INT64,
        str: CleanText,
        datetime: UtcTime,
        StrEnum: Enum(StrEnum, native_enum=False, length=20),
    }


def _owned_by(table: str, **options: bool) -> MappedColumn[int]:
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)  # type: ignore[arg-type]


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
    deletions: Mapped[int] = mapped_column(default=0, server_default="0")
    """Rises each time that retention deletes sightings, so that caches notice."""


class Camera(Base):
    __tablename__ = "cameras"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    time_zone: Mapped[str]
    clock_offset_seconds: Mapped[float] = mapped_column(default=0)
    """Added to the camera's clock to give the true time."""
    plan_x: Mapped[float | None]
    plan_y: Mapped[float | None]
    """Its place on the floor plan, as shares of the width and height."""


class TravelTime(Base):
    """The least time that anyone needs between two cameras, either way."""

    __tablename__ = "travel_times"

    first_id: Mapped[int] = _owned_by("cameras", primary_key=True)
    second_id: Mapped[int] = _owned_by("cameras", primary_key=True)
    """The greater of the two ids."""
    seconds: Mapped[float]


class Correction(Base):
    """A change to a camera's times, in the words that an export's manifest gives it."""

    __tablename__ = "corrections"

    id: Mapped[int] = mapped_column(primary_key=True)
    camera_id: Mapped[int] = _owned_by("cameras", index=True)
    description: Mapped[str]
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Recording(Base):
    __tablename__ = "recordings"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    camera_id: Mapped[int] = mapped_column(ForeignKey("cameras.id"), index=True)
    file_name: Mapped[str]
    media_key: Mapped[str]
    """Of a live recording, the folder of its segments."""
    sha256: Mapped[str] = mapped_column(unique=True)
    """A live recording's is random. Its segments have true ones."""
    media_stamp: Mapped[str]
    """Shows, without hashing it again, whether the file has been replaced.

    A live recording has the claim that it was made under.
    """
    started_at: Mapped[datetime | None]
    """By the camera's own clock."""
    start_source: Mapped[StartSource]
    detector: Mapped[str]
    seconds: Mapped[float] = mapped_column(default=0)
    frame_count: Mapped[int] = mapped_column(default=0)
    seek_table: Mapped[bytes | None] = mapped_column(deferred=True)
    """Where timestamps cannot be sought: little-endian uint64 packet and float64 seconds pairs."""
    is_complete: Mapped[bool] = mapped_column(default=False)
    time_scale: Mapped[float] = mapped_column(default=1)
    """True seconds per second of the stream, which differ if it states a wrong frame rate."""
    anchor_seconds: Mapped[float] = mapped_column(default=0)
    """The moment whose time an operator gave, which a change of `time_scale` leaves as it is."""
    anchors_camera: Mapped[bool] = mapped_column(default=False)
    """The camera's clock offset was worked out from that moment."""
    gaps: Mapped[list[list[float]] | None] = mapped_column(JSON(none_as_null=True))
    """The first and last second of each stretch that has no pictures."""
    bookmark: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    """Where indexing can go on from, with every sighting that began before it stored."""
    geometry: Mapped[list[int] | None] = mapped_column(JSON(none_as_null=True))
    """A live recording's height, width and quarter turns, which its boxes refer to."""
    holes: Mapped[list[list[float]] | None] = mapped_column(JSON(none_as_null=True))
    """Stretches that were recorded, but that overload or damage kept from being analysed."""
    is_masked: Mapped[bool] = mapped_column(default=False, server_default=false())
    thinned_seconds: Mapped[float] = mapped_column(default=0, server_default="0")
    """Up to here, retention has deleted the segments that show nobody."""

    camera: Mapped[Camera] = relationship(lazy="joined")

    @property
    def is_live(self) -> bool:
        return self.start_source == StartSource.live

    def time_at(self, seconds: float) -> datetime | None:
        """Return the true time at an offset, in the camera's zone, if the start is known."""
        if self.started_at is None:
            return None
        offset = 0 if self.is_live else self.camera.clock_offset_seconds
        elapsed = seconds * self.time_scale + offset
        moment = self.started_at.astimezone(UTC) + timedelta(seconds=elapsed)
        return moment.astimezone(ZoneInfo(self.camera.time_zone))


IS_LIVE = Recording.start_source == StartSource.live
CLOCK_OFFSET = case((IS_LIVE, 0), else_=Camera.clock_offset_seconds)
"""A camera's clock plays no part in the times of its live recordings."""


class Segment(Base):
    """A few seconds of a live recording, as the camera sent them."""

    __tablename__ = "segments"

    recording_id: Mapped[int] = mapped_column(ForeignKey("recordings.id"), primary_key=True)
    start_seconds: Mapped[float] = mapped_column(primary_key=True)
    end_seconds: Mapped[float]
    media_key: Mapped[str]
    sha256: Mapped[str | None]
    """None while it is being written."""
    size: Mapped[int] = mapped_column(default=0)


class Feed(Base):
    """A camera's live stream: how it is set up, and what its worker last said of it."""

    __tablename__ = "feeds"

    camera_id: Mapped[int] = _owned_by("cameras", primary_key=True)
    address: Mapped[str]
    """With its password."""
    masks: Mapped[list[list[float]]] = mapped_column(JSON, default=list)
    is_paused: Mapped[bool] = mapped_column(default=False)
    is_from_config: Mapped[bool] = mapped_column(default=False)

    claim: Mapped[str | None]
    heartbeat_at: Mapped[datetime | None]
    picture_at: Mapped[datetime | None]
    """The time of the latest frame that was analysed."""
    analysed_rate: Mapped[float] = mapped_column(default=0)
    wanted_rate: Mapped[float] = mapped_column(default=0)
    delay_seconds: Mapped[float] = mapped_column(default=0)
    queued_frames: Mapped[int] = mapped_column(default=0, server_default="0")
    dropped_frames: Mapped[int] = mapped_column(default=0, server_default="0")
    """Since a worker last took the camera."""
    recording_problem: Mapped[str | None]

    camera: Mapped[Camera] = relationship(lazy="joined")


class Outage(Base):
    __tablename__ = "outages"

    id: Mapped[int] = mapped_column(primary_key=True)
    camera_id: Mapped[int] = _owned_by("cameras", index=True)
    started_at: Mapped[datetime]
    ended_at: Mapped[datetime | None] = mapped_column(index=True)
    cause: Mapped[str]


class Person(Base):
    __tablename__ = "people"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)


class Sighting(Base):
    __tablename__ = "sightings"
    __table_args__ = (
        # It holds all that browsing filters by, so that rows it passes over are never read.
        Index(None, "starts_at", "ends_at", "recording_id", "upper_colours", "lower_colours"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    recording_id: Mapped[int] = mapped_column(ForeignKey("recordings.id"), index=True)
    start_seconds: Mapped[float]
    end_seconds: Mapped[float]
    encoder_id: Mapped[int] = mapped_column(ForeignKey("encoders.id"), index=True)
    vector: Mapped[Vector] = mapped_column(HalfVector)
    boxes: Mapped[bytes] = mapped_column(deferred=True)
    """Little-endian records: float64 seconds, uint32 frame, float32 left, top, right, bottom."""

    starts_at: Mapped[float | None]
    ends_at: Mapped[float | None]
    """True Unix times, kept only for the sake of the index. `timeline.retime` derives them."""
    upper_colours: Mapped[int | None]
    lower_colours: Mapped[int | None]
    """A bit for each colour of the clothes, or None if they cannot be told."""
    is_monochrome: Mapped[bool] = mapped_column(default=False, index=True)
    is_open: Mapped[bool] = mapped_column(default=False, server_default=false())
    """The person is still before a live camera, so its end, crops and vector will change."""

    recording: Mapped[Recording] = relationship()
    crops: Mapped[list["Crop"]] = relationship(
        order_by="(Crop.quality.desc(), Crop.id)", passive_deletes=True
    )
    link: Mapped["Link"] = relationship(passive_deletes=True)


class Crop(Base):
    __tablename__ = "crops"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    sighting_id: Mapped[int] = _owned_by("sightings", index=True)
    seconds: Mapped[float]
    quality: Mapped[float]
    media_key: Mapped[str]
    vector: Mapped[Vector] = mapped_column(HalfVector, deferred=True)
    """Made by the sighting's encoder."""


class Link(Base):
    """Says that a sighting shows a person."""

    __tablename__ = "links"

    sighting_id: Mapped[int] = _owned_by("sightings", primary_key=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    score: Mapped[float | None]
    """The mean cosine with the person's other sightings, if there are any."""
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    is_stale: Mapped[bool] = mapped_column(default=False, index=True)
    """It waits to be worked out, or worked out again."""


class Subject(Base):
    """Someone whom an operator has in mind. One with a vector or a sighting is a saved search."""

    __tablename__ = "subjects"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    sighting_id: Mapped[int | None] = mapped_column(ForeignKey("sightings.id"), index=True)
    vector: Mapped[Vector | None] = mapped_column(HalfVector)
    grey_vector: Mapped[Vector | None] = mapped_column(HalfVector)
    encoder_id: Mapped[int | None] = mapped_column(ForeignKey("encoders.id"))
    is_monochrome: Mapped[bool] = mapped_column(default=False)
    part: Mapped[str | None]
    """The name of the part of the body that its photos showed."""
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Decision(Base):
    """An operator's word on who is a subject and who is not. A later one outranks an earlier."""

    __tablename__ = "decisions"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    description: Mapped[str]
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    undone_by: Mapped[str | None]
    undone_at: Mapped[datetime | None]

    verdicts: Mapped[list["Verdict"]] = relationship()


class Verdict(Base):
    __tablename__ = "verdicts"

    decision_id: Mapped[int] = mapped_column(ForeignKey("decisions.id"), primary_key=True)
    subject_id: Mapped[int] = mapped_column(ForeignKey("subjects.id"), primary_key=True, index=True)
    sighting_id: Mapped[int] = mapped_column(
        ForeignKey("sightings.id"), primary_key=True, index=True
    )
    is_subject: Mapped[bool]
    confirms: Mapped[bool | None]
    """Whether this marks the sighting as confirmed, takes that mark away, or leaves it."""


class Watch(Base):
    __tablename__ = "watches"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    reason: Mapped[str]
    sensitivity: Mapped[Sensitivity]
    vector: Mapped[Vector] = mapped_column(HalfVector)
    encoder_id: Mapped[int] = mapped_column(ForeignKey("encoders.id"))
    picture_keys: Mapped[list[str]] = mapped_column(JSON)
    """What its vector is made from again, if the encoder changes."""
    ends_at: Mapped[datetime] = mapped_column(index=True)
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Alert(Base):
    __tablename__ = "alerts"
    __table_args__ = (UniqueConstraint("sighting_id", "watch_id"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    watch_id: Mapped[int] = _owned_by("watches", index=True)
    sighting_id: Mapped[int] = _owned_by("sightings")
    score: Mapped[float]
    seen_at: Mapped[datetime]
    raised_at: Mapped[datetime] = mapped_column(default=now)
    state: Mapped[AlertState] = mapped_column(default=AlertState.new, index=True)
    handled_by: Mapped[str | None]
    handled_at: Mapped[datetime | None]
    is_queued: Mapped[bool] = mapped_column(default=True, index=True)
    """It has yet to reach some address in the settings."""

    watch: Mapped[Watch] = relationship(lazy="joined")
    sighting: Mapped[Sighting] = relationship()


class Delivery(Base):
    """The attempts to send an alert to one address."""

    __tablename__ = "deliveries"

    alert_id: Mapped[int] = _owned_by("alerts", primary_key=True)
    target: Mapped[str] = mapped_column(primary_key=True)
    """A hash, because addresses hold secrets."""
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime | None]
    """None once it has been sent."""


class Discard(Base):
    """Media whose rows are gone. Listing it first means that no crash can leave it behind."""

    __tablename__ = "discards"

    id: Mapped[int] = mapped_column(primary_key=True)
    media_key: Mapped[str]


class MediaHome(Base):
    """One row if the site's media is shared, and none if it lies in the data folder."""

    __tablename__ = "media_home"

    mark: Mapped[str] = mapped_column(primary_key=True)
    """Names a file there, since machines may mount one share at different paths."""
    place: Mapped[str]


class Case(Base):
    __tablename__ = "cases"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    notes: Mapped[str] = mapped_column(default="")
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class CaseEntry(Base):
    __tablename__ = "case_entries"

    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), primary_key=True)
    sighting_id: Mapped[int] = mapped_column(
        ForeignKey("sightings.id"), primary_key=True, index=True
    )
    note: Mapped[str] = mapped_column(default="")
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Export(Base):
    __tablename__ = "exports"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), index=True)
    sha256: Mapped[str]
    media_key: Mapped[str]
    is_blurred: Mapped[bool]
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)

    case: Mapped[Case] = relationship(lazy="joined")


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


class Account(Base):
    __tablename__ = "accounts"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str]
    role: Mapped[str]


class Credential(Base):
    """A log-in, or with a name an API token."""

    __tablename__ = "credentials"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    account_id: Mapped[int] = _owned_by("accounts")
    sha256: Mapped[str] = mapped_column(unique=True)
    token_name: Mapped[str | None]
    ends_at: Mapped[datetime]

    account: Mapped[Account] = relationship(lazy="joined")


class Event(Base):
    """Who asked for what. Triggers refuse any change to a row."""

    __tablename__ = "events"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    actor: Mapped[str]
    action: Mapped[str]
    details: Mapped[dict[str, Any]] = mapped_column(JSON)
