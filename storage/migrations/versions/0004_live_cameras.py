"""Add live cameras, their segments and outages, watches and alerts."""

import sqlalchemy as sa
from alembic import op

from storage.columns import INT64
from storage.migrations import search_vectors

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "discards",
        sa.Column("id", INT64, nullable=False),
        sa.Column("media_key", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_discards")),
    )
    op.create_table(
        "feeds",
        sa.Column("camera_id", INT64, nullable=False),
        sa.Column("address", sa.String(), nullable=False),
        sa.Column("masks", sa.JSON(), nullable=False),
        sa.Column("is_paused", sa.Boolean(), nullable=False),
        sa.Column("is_from_config", sa.Boolean(), nullable=False),
        sa.Column("claim", sa.String(), nullable=True),
        sa.Column("heartbeat_at", sa.DateTime(), nullable=True),
        sa.Column("picture_at", sa.DateTime(), nullable=True),
        sa.Column("analysed_rate", sa.Double(), nullable=False),
        sa.Column("wanted_rate", sa.Double(), nullable=False),
        sa.Column("delay_seconds", sa.Double(), nullable=False),
        sa.Column("recording_problem", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(
            ["camera_id"], ["cameras.id"], name=op.f("fk_feeds_camera_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("camera_id", name=op.f("pk_feeds")),
    )
    op.create_table(
        "outages",
        sa.Column("id", INT64, nullable=False),
        sa.Column("camera_id", INT64, nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.Column("cause", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["camera_id"], ["cameras.id"], name=op.f("fk_outages_camera_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outages")),
    )
    op.create_index(op.f("ix_outages_camera_id"), "outages", ["camera_id"], unique=False)
    op.create_index(op.f("ix_outages_ended_at"), "outages", ["ended_at"], unique=False)
    op.create_table(
        "watches",
        sa.Column("id", INT64, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("sensitivity", sa.String(20), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.Column("encoder_id", INT64, nullable=False),
        sa.Column("picture_keys", sa.JSON(), nullable=False),
        sa.Column("ends_at", sa.DateTime(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["encoder_id"], ["encoders.id"], name=op.f("fk_watches_encoder_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_watches")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_watches_ends_at"), "watches", ["ends_at"], unique=False)
    op.create_table(
        "segments",
        sa.Column("recording_id", INT64, nullable=False),
        sa.Column("start_seconds", sa.Double(), nullable=False),
        sa.Column("end_seconds", sa.Double(), nullable=False),
        sa.Column("media_key", sa.String(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=True),
        sa.Column("size", INT64, nullable=False),
        sa.ForeignKeyConstraint(
            ["recording_id"], ["recordings.id"], name=op.f("fk_segments_recording_id")
        ),
        sa.PrimaryKeyConstraint("recording_id", "start_seconds", name=op.f("pk_segments")),
    )
    op.create_table(
        "alerts",
        sa.Column("id", INT64, nullable=False),
        sa.Column("watch_id", INT64, nullable=False),
        sa.Column("sighting_id", INT64, nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.DateTime(), nullable=False),
        sa.Column("raised_at", sa.DateTime(), nullable=False),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("handled_by", sa.String(), nullable=True),
        sa.Column("handled_at", sa.DateTime(), nullable=True),
        sa.Column("is_queued", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["sighting_id"],
            ["sightings.id"],
            name=op.f("fk_alerts_sighting_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["watch_id"], ["watches.id"], name=op.f("fk_alerts_watch_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alerts")),
        sa.UniqueConstraint("sighting_id", "watch_id", name=op.f("uq_alerts_sighting_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_alerts_is_queued"), "alerts", ["is_queued"], unique=False)
    op.create_index(op.f("ix_alerts_state"), "alerts", ["state"], unique=False)
    op.create_index(op.f("ix_alerts_watch_id"), "alerts", ["watch_id"], unique=False)
    op.create_table(
        "deliveries",
        sa.Column("alert_id", INT64, nullable=False),
        sa.Column("target", sa.String(), nullable=False),
        sa.Column("attempts", INT64, nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(
            ["alert_id"], ["alerts.id"], name=op.f("fk_deliveries_alert_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("alert_id", "target", name=op.f("pk_deliveries")),
    )
    op.add_column("encoders", sa.Column("deletions", INT64, server_default="0", nullable=False))
    op.add_column("recordings", sa.Column("geometry", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("recordings", sa.Column("holes", sa.JSON(none_as_null=True), nullable=True))
    op.add_column(
        "recordings",
        sa.Column("is_masked", sa.Boolean(), server_default=sa.false(), nullable=False),
    )
    op.add_column(
        "recordings", sa.Column("thinned_seconds", sa.Double(), server_default="0", nullable=False)
    )
    op.add_column(
        "sightings", sa.Column("is_open", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    if op.get_bind().dialect.name == "postgresql":
        search_vectors.create()
