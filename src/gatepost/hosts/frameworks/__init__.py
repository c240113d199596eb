"""Adapters for agent frameworks. Users import each by its short name, such as `gatepost.hosts.langchain`."""

from gatepost.hosts.frameworks.bridge import Interrupted

__all__ = ["Interrupted"]
