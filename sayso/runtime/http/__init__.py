"""Serving HTTP, for the API, the inbox and the gateway."""
