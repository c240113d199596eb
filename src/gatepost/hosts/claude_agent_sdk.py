"""The public names of the adapter for the Claude Agent SDK."""

from gatepost.hosts.frameworks.claude_agent_sdk import protect

__all__ = ["protect"]
