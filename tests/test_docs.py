"""Every example in the README and the docs runs.

A page's blocks run in order, in one scratch folder. `python` blocks share a namespace. A `toml` block must load as a
policy. Any block after `<!-- file: NAME -->` is written to that file. In a `console` block, each `$ ` line runs in bash
and must print what follows it, where `...` stands for anything. `<!-- needs: PROGRAM -->` names what a page requires.
"""

import ast
import asyncio
import inspect
import os
import re
import shutil
import subprocess
import sys
import types
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest
from support import require

from gatepost import Gate, permission_file_policy
from gatepost.policies.documents import parse_document

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PUBLIC_MODULES = ("gatepost", "gatepost.audit", "gatepost.sandbox")
ids = [str(page.relative_to(ROOT)) for page in PAGES]


def run_python(source, namespace):
    result = eval(compile(source, "example", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
    if inspect.iscoroutine(result):
        asyncio.run(result)


def run_console(source):
    for step in re.split(r"^\$ ", source, flags=re.MULTILINE)[1:]:
        command, shown = re.match(r"((?:.*\\\n)*.*)\n((?s:.*))", step).groups()
        done = subprocess.run(
            ["bash", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,  # no terminal, so nothing can prompt
        )
        pattern = ".*".join(re.escape(piece.strip()) for piece in " ".join(shown.split()).split("..."))
        assert re.fullmatch(pattern, " ".join(done.stdout.split())), f"$ {command}\n{done.stdout}"
        assert "Traceback" not in done.stdout


def api_entries():
    """Each name in the first column of the API reference, with its signature if it has one."""
    cells = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    return re.findall(r"`([\w.]+)(\([^`]*\))?`", " ".join(cells))


@pytest.mark.parametrize("page", PAGES, ids=ids)
def test_examples_run(page, top, monkeypatch):
    text = page.read_text()
    for program in re.findall(r"<!-- needs: (\S+) -->", text):
        require(shutil.which(program), program)
    project = top / "project"
    shutil.copytree(ROOT / "examples", project / "examples")
    monkeypatch.chdir(project)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("COLUMNS", "110")
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for file, language, source in BLOCK.findall(text):
        if file:
            path = Path(os.path.expandvars(file)).expanduser()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source)
        if language == "toml":
            parse_document(source.encode(), f"{page.name}.toml")
        elif language == "python" and not file:
            run_python(source, vars(module))
        elif language == "console":
            run_console(source)


@pytest.mark.parametrize("page", PAGES, ids=ids)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]+))?\)", BLOCK.sub("", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [name for name in ids[1:] if f"({name})" not in readme] == []


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_the_api_reference_has_a_row_for_every_public_name(module):
    listed = {name for name, _ in api_entries()}
    assert [name for name in import_module(module).__all__ if name not in listed] == []


def test_the_api_reference_gives_real_names_and_signatures():
    modules = [import_module(name) for name in (*PUBLIC_MODULES, "gatepost.actions", "gatepost.confinement")]
    for name, shown in api_entries():
        homes = [module for module in modules if hasattr(module, name.partition(".")[0])]
        assert homes, name
        value = attrgetter(name)(homes[0])
        if shown:
            documented = inspect.signature(eval(f"lambda {shown[1:-1].removesuffix(', …')}: None", vars(homes[0])))
            real = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
            real = [p for p in real if p.name in documented.parameters or not (p.name == "self" or "…" in shown)]
            assert list(documented.parameters.values()) == real, name


def test_the_readme_s_first_command_judges_the_examples():
    command = re.search(r"^scripts/gatepost (.*?)(?: +#.*)?$", PAGES[0].read_text(), re.MULTILINE)[1]
    done = subprocess.run(
        [sys.executable, "-m", "gatepost", *command.split()], cwd=ROOT, capture_output=True, text=True
    )
    decisions = re.findall(r"^(allow|ask|deny)", done.stdout, re.MULTILINE)
    assert (done.returncode, decisions) == (0, ["allow"] * 3 + ["ask"] * 2 + ["deny"] * 4)


def test_the_readmes_policy_keeps_out_secrets_but_not_their_template(top, workspace):
    (top / "policy.toml").write_text((ROOT / "README.md").read_text().partition("```toml\n")[2].partition("```")[0])
    gate = Gate(workspace, permission_file_policy(workspace, user_file=top / "policy.toml"))
    decisions = [gate.check("read_file", {"path": name}).decision for name in (".env", ".env.local", ".env.example")]
    assert decisions == ["deny", "ask", "allow"]
