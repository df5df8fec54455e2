"""Keep which part of the body a search's photos showed, and how they look in grey."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("subjects", sa.Column("part", sa.String(), nullable=True))
    op.add_column("subjects", sa.Column("grey_vector", sa.LargeBinary(), nullable=True))
    op.create_index(op.f("ix_sightings_is_monochrome"), "sightings", ["is_monochrome"])
