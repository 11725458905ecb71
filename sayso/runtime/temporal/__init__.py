"""Talking to Temporal: the connection, payloads and their encryption, and sending the outbox."""
