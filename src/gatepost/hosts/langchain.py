"""The public names of the adapter for LangChain."""

from gatepost.hosts.frameworks.langchain import Gatepost, Interrupted

__all__ = ["Gatepost", "Interrupted"]
