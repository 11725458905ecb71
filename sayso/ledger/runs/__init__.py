"""Storing runs: their turns, messages and sub-agents, their lock, and stopping them."""
