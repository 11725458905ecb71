"""The MCP gateway: a proxy that makes each `tools/call` wait for Sayso's policy and people.

`stdio` and `http` serve MCP clients. Each client's messages go through a `Relay` to an `Upstream`
server, and `Calls` takes a `tools/call` through the `Gate`, which opens an external request.

MCP has two generations. In the older, a client opens a session with an `initialize` handshake. In
the newer, called stateless or modern here, each JSON-RPC request names its protocol version.
"""
