"""Add decisions, cases, clock corrections, and what sightings are browsed by."""

from datetime import UTC

import sqlalchemy as sa
from alembic import op

from storage.columns import INT64

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "cases",
        sa.Column("id", INT64, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("notes", sa.String(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cases")),
        sa.UniqueConstraint("name", name=op.f("uq_cases_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "corrections",
        sa.Column("id", INT64, nullable=False),
        sa.Column("camera_id", INT64, nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["camera_id"], ["cameras.id"], name=op.f("fk_corrections_camera_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_corrections")),
    )
    op.create_index(op.f("ix_corrections_camera_id"), "corrections", ["camera_id"])
    op.create_table(
        "exports",
        sa.Column("id", INT64, nullable=False),
        sa.Column("case_id", INT64, nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("media_key", sa.String(), nullable=False),
        sa.Column("is_blurred", sa.Boolean(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_exports_case_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_exports")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_exports_case_id"), "exports", ["case_id"])
    op.create_table(
        "travel_times",
        sa.Column("first_id", INT64, nullable=False),
        sa.Column("second_id", INT64, nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["first_id"], ["cameras.id"], name=op.f("fk_travel_times_first_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["second_id"],
            ["cameras.id"],
            name=op.f("fk_travel_times_second_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("first_id", "second_id", name=op.f("pk_travel_times")),
    )
    op.create_table(
        "case_entries",
        sa.Column("case_id", INT64, nullable=False),
        sa.Column("sighting_id", INT64, nullable=False),
        sa.Column("note", sa.String(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_case_entries_case_id")),
        sa.ForeignKeyConstraint(
            ["sighting_id"], ["sightings.id"], name=op.f("fk_case_entries_sighting_id")
        ),
        sa.PrimaryKeyConstraint("case_id", "sighting_id", name=op.f("pk_case_entries")),
    )
    op.create_index(op.f("ix_case_entries_sighting_id"), "case_entries", ["sighting_id"])
    op.create_table(
        "subjects",
        sa.Column("id", INT64, nullable=False),
        sa.Column("sighting_id", INT64, nullable=True),
        sa.Column("vector", sa.LargeBinary(), nullable=True),
        sa.Column("encoder_id", INT64, nullable=True),
        sa.Column("is_monochrome", sa.Boolean(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["encoder_id"], ["encoders.id"], name=op.f("fk_subjects_encoder_id")
        ),
        sa.ForeignKeyConstraint(
            ["sighting_id"], ["sightings.id"], name=op.f("fk_subjects_sighting_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_subjects")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_subjects_sighting_id"), "subjects", ["sighting_id"])
    op.create_table(
        "decisions",
        sa.Column("id", INT64, nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("undone_by", sa.String(), nullable=True),
        sa.Column("undone_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_decisions")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "verdicts",
        sa.Column("decision_id", INT64, nullable=False),
        sa.Column("subject_id", INT64, nullable=False),
        sa.Column("sighting_id", INT64, nullable=False),
        sa.Column("is_subject", sa.Boolean(), nullable=False),
        sa.Column("confirms", sa.Boolean(), nullable=True),
        sa.ForeignKeyConstraint(
            ["decision_id"], ["decisions.id"], name=op.f("fk_verdicts_decision_id")
        ),
        sa.ForeignKeyConstraint(
            ["sighting_id"], ["sightings.id"], name=op.f("fk_verdicts_sighting_id")
        ),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name=op.f("fk_verdicts_subject_id")
        ),
        sa.PrimaryKeyConstraint(
            "decision_id", "subject_id", "sighting_id", name=op.f("pk_verdicts")
        ),
    )
    op.create_index(op.f("ix_verdicts_subject_id"), "verdicts", ["subject_id"])
    op.create_index(op.f("ix_verdicts_sighting_id"), "verdicts", ["sighting_id"])
    op.add_column("cameras", sa.Column("plan_x", sa.Double(), nullable=True))
    op.add_column("cameras", sa.Column("plan_y", sa.Double(), nullable=True))
    op.add_column(
        "links", sa.Column("is_stale", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_index(op.f("ix_links_is_stale"), "links", ["is_stale"])
    op.add_column(
        "recordings", sa.Column("time_scale", sa.Double(), nullable=False, server_default="1")
    )
    op.add_column(
        "recordings", sa.Column("anchor_seconds", sa.Double(), nullable=False, server_default="0")
    )
    op.add_column(
        "recordings",
        sa.Column("anchors_camera", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.add_column("recordings", sa.Column("gaps", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("sightings", sa.Column("starts_at", sa.Double(), nullable=True))
    op.add_column("sightings", sa.Column("ends_at", sa.Double(), nullable=True))
    op.add_column("sightings", sa.Column("upper_colours", INT64, nullable=True))
    op.add_column("sightings", sa.Column("lower_colours", INT64, nullable=True))
    op.add_column(
        "sightings",
        sa.Column("is_monochrome", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_index(
        op.f("ix_sightings_starts_at"),
        "sightings",
        ["starts_at", "ends_at", "recording_id", "upper_colours", "lower_colours"],
    )
    _derive_times()


def _derive_times() -> None:
    connection = op.get_bind()
    timed = sa.text(
        "SELECT recordings.id, started_at, clock_offset_seconds FROM recordings "
        "JOIN cameras ON cameras.id = camera_id WHERE started_at IS NOT NULL"
    ).columns(started_at=sa.DateTime)
    derive = sa.text(
        "UPDATE sightings SET starts_at = :origin + start_seconds, ends_at = :origin + end_seconds "
        "WHERE recording_id = :id"
    )
    for id_, started_at, offset in connection.execute(timed).all():
        origin = started_at.replace(tzinfo=UTC).timestamp() + offset
        connection.execute(derive, {"id": id_, "origin": origin})
