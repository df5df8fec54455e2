"""Rows, vectors and media files. Knows no model."""
