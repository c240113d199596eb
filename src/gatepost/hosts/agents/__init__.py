"""Coding agents. Each has one file here, named as on the command line, which holds its record as `HOST`."""

from __future__ import annotations

import os
from importlib import import_module

from gatepost.errors import UsageError, nearest
from gatepost.hosts.hooks.host import Host
from gatepost.tools.spec import Tool

_FILES = sorted(name for name in os.listdir(os.path.dirname(__file__)) if name.endswith(".py") and name[0] != "_")
HOSTS = tuple(name.removesuffix(".py").replace("_", "-") for name in _FILES)


def find_host(name: str) -> Host:
    """Load one host's record. A hook loads no other."""
    if name not in HOSTS:
        raise UsageError(f"`{name}` is no host", help=nearest(name, HOSTS))
    host: Host = import_module(f"{__name__}.{name.replace('-', '_')}").HOST
    return host


def host_tools(name: str) -> tuple[Tool, ...]:
    """What to pass as a gate's `tools`, so that it understands this host's calls."""
    return find_host(name).tools_in()
