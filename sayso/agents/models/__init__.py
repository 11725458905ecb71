"""Asking a model through Pydantic AI, and checking its reply. Slow to import: only workers do."""
