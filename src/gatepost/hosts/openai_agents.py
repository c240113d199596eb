"""The public names of the adapter for the OpenAI Agents SDK."""

from gatepost.hosts.frameworks.openai_agents import Interrupted, protect

__all__ = ["Interrupted", "protect"]
