"""Agents that were written for another framework, and that `sayso.adopt` serves as they are."""
