"""`sayso hook`: the pre-tool hook that makes a coding agent's calls wait for Sayso.

In this package a "client" is the coding agent's program: Claude Code, Codex or Gemini CLI. The hook
starts as a new process for every tool call, so these modules must import little.
"""
