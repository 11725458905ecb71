"""Storing requests, and committing the decisions and grants that settle them."""
