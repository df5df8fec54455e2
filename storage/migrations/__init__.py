"""Alembic migrations, numbered 0001, 0002 and so on."""
