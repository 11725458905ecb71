"""The pre-tool hook of coding agents. It starts for every tool call, so it imports little."""
