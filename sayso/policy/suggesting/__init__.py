"""Suggesting allow rules from people's past decisions, for `sayso policy suggest`."""
