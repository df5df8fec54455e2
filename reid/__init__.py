"""Crops in, vectors out. Knows no video and no database."""
