"""The public names of the adapter for Pydantic AI."""

from gatepost.hosts.frameworks.pydantic_ai import Gatepost, Interrupted

__all__ = ["Gatepost", "Interrupted"]
