"""Asking a model through Pydantic AI, and checking its reply.

These modules are slow to import, so only workers import them.
"""
