"""Logs and OpenTelemetry traces."""
