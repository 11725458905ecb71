"""The chat protocols. They load Pydantic AI, which is slow, so routes import them on first use."""
