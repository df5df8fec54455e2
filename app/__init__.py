"""Joins the tracker, the encoder and the store into a product."""
