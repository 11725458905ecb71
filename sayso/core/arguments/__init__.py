"""Tool arguments and form answers: their schemas, and the way from JSON to Python and back."""
