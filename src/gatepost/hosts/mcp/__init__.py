"""A proxy that puts the gate between an MCP client and its servers."""
