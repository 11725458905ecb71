"""The MCP gateway: it relays JSON-RPC messages, and stops each `tools/call` at the gate."""
