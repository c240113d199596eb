"""What import-linter cannot see of the source's structure."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

import gatepost
from gatepost.hosts.agents import HOSTS, find_host

PACKAGE = Path(gatepost.__file__).parent


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name != "_"


def names_defined(node):
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
        return [node.id] if isinstance(node, ast.Name) else [node.attr] * (ast.unparse(node.value) == "self")
    return []


def names_used(node):
    if isinstance(node, ast.ImportFrom):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.keyword):
        return [node.arg or ""]
    return [node.attr] if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("os", "sys") else []


def test_no_private_name_crosses_a_package():
    defined, used = defaultdict(set), set()
    for path in PACKAGE.rglob("*.py"):
        # Each module at the top stands for itself.
        package = path.relative_to(PACKAGE).parent if path.parent != PACKAGE else path.name
        for node in ast.walk(ast.parse(path.read_text())):
            defined[package].update(names_defined(node))
            used.update((package, name) for name in names_used(node) if is_private(name))
    assert len(used) > 100
    assert sorted(f"{package}: {name}" for package, name in used if name not in defined[package]) == []


def test_each_host_is_the_file_of_its_name():
    assert [find_host(name).name for name in HOSTS] == list(HOSTS)
    assert set(HOSTS) >= {"claude-code", "codex", "gemini"}


@pytest.mark.parametrize("name", HOSTS)
@pytest.mark.parametrize("moved", [False, True])
def test_a_write_to_a_host_s_hook_settings_asks(top, workspace, monkeypatch, name, moved):
    """Every gate must know these files, so they are listed in `paths/sensitive.py` as well as in the host's record."""
    settings = find_host(name).settings
    if settings.variable:
        monkeypatch.setenv(settings.variable, str(top / "moved") if moved else "")
    gate = gatepost.Gate(workspace, gatepost.policy(default="allow"), roots=[top])
    for path in (settings.path(None), settings.path(str(workspace))):
        assert gate.check("write_file", {"path": path, "content": ""}).decision == "ask"
