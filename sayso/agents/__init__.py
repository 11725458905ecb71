"""Users' agents: how they are defined and loaded, and how a worker calls their models and tools.

tools/: function tools, their arguments and their results.
models/: asking a model for a turn, and checking its reply.
mcp/: using the tools of an MCP server.
"""
