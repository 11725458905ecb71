"""The example shop behind `sayso demo`."""
