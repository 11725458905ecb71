"""Decisions that come back from channels."""
