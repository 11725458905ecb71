"""Using an MCP server's tools: connecting over stdio or HTTP, listing the tools, calling them."""
