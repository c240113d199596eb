"""The adapters use only the public names of other libraries, and their own public names can be inspected."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import gatepost

PACKAGE = Path(gatepost.__file__).parent
ADAPTERS = [*PACKAGE.glob("hosts/frameworks/*.py"), *PACKAGE.glob("hosts/mcp/*.py")]
ADAPTERS += [PACKAGE / "agent.py", PACKAGE / "cli/mcp.py"]
PYTHONS_OWN = {*dir(type), *dir(Exception), "__future__", "__wrapped__"}


def names_used(node):
    """The names that a node takes from another object or module. Any string may be a name, as in `getattr`."""
    match node:
        case ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
            return [name]
        case ast.alias(name=path) | ast.ImportFrom(module=str(path)):
            return path.split(".")
        case ast.MatchClass(kwd_attrs=names):
            return names
        case ast.Constant(value=str(text)) if re.fullmatch(r"[\w.]+", text):
            return text.split(".")
    return []


def members_defined(tree):
    """The methods of a module's classes, and the attributes that they set on `self`."""
    for kind in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        yield from (node.name for node in kind.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        for node in ast.walk(kind):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                    yield node.attr


def private_names_of_others(source):
    tree = ast.parse(source)
    used = {name for node in ast.walk(tree) for name in names_used(node) if re.match(r"_+[^_]", name)}
    return sorted(used - {*members_defined(tree), *PYTHONS_OWN})


@pytest.mark.parametrize("path", ADAPTERS, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_an_adapter_uses_no_private_name_of_another_library(path):
    assert private_names_of_others(path.read_text()) == []


@pytest.mark.parametrize(
    "source",
    [
        "import library._hidden",
        "from library._hidden import name",
        "from library import _hidden as name",
        "import_module('library._hidden')",
        "context._hidden",
        "context._hidden = 1",
        "getattr(tool, '_hidden', None)",
        "vars(tool)['_hidden']",
        "Context(_hidden=1)",
        "match tool:\n case Tool(_hidden=1): pass",
        "class Ours(Theirs):\n def run(self): return self._hidden",
    ],
)
def test_each_way_to_reach_a_private_name_is_found(source):
    assert private_names_of_others(source) == ["_hidden"]


@pytest.mark.parametrize("adapter", ["claude_agent_sdk", "langchain", "openai_agents", "pydantic_ai"])
def test_each_public_name_of_an_adapter_has_a_signature(adapter):
    module = import_module(f"gatepost.hosts.{adapter}")
    for name in module.__all__:
        assert ("result" if name == "Interrupted" else "gate") in inspect.signature(getattr(module, name)).parameters


def test_create_agent_has_a_signature():
    assert "model" in inspect.signature(gatepost.create_agent).parameters
