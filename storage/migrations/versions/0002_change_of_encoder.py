"""Let a store move from one encoder to another."""

import sqlalchemy as sa
from alembic import op

from storage.columns import INT64

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column(
        "encoders", sa.Column("is_current", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    for name in ("turn", "reembedded_through"):
        op.add_column("encoders", sa.Column(name, INT64, nullable=False, server_default="0"))
    op.create_index(op.f("ix_sightings_encoder_id"), "sightings", ["encoder_id"])
    op.execute(
        "UPDATE encoders SET is_current = true WHERE id IN (SELECT encoder_id FROM sightings)"
    )
