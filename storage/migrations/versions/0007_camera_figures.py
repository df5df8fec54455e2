"""Add how many of a live camera's frames wait, and how many were dropped."""

import sqlalchemy as sa
from alembic import op

from storage.columns import INT64

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for name in ("queued_frames", "dropped_frames"):
        op.add_column("feeds", sa.Column(name, INT64, server_default="0", nullable=False))
