"""The routes that take decisions from channels: Slack's clicks, callbacks and mailed links."""
