"""Real builds find their caches warm, and cannot change them. The packages come from a registry of our own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from registry import CRATE, Registry
from support import BASE_PYTHON, require, rust_toolchain

RUST = rust_toolchain()
SETTINGS = ("npm_", "pnpm_", "pip_", "uv_", "go", "cargo_")


@pytest.fixture
def registry(top):
    with Registry(top) as registry:
        yield registry


def node_project(agent, registry):
    registry.publish_to_npm("greet", "console.log('hello')")
    agent.write({"package.json": json.dumps({"name": "app", "dependencies": {"greet": "1.0.0"}})})


def npm(agent, registry):
    node_project(agent, registry)
    options = f"--registry {registry.url} --no-audit --no-fund --no-update-notifier --loglevel error"
    return f"npm install {options}; rm -r node_modules", f"npm ci {options} > /dev/null; node -r greet -e 0"


def pnpm(agent, registry):
    node_project(agent, registry)
    agent.write({"pnpm-workspace.yaml": "updateNotifier: false\n"})
    install = f"pnpm install --registry {registry.url}"
    return f"{install}; rm -r node_modules", f"{install} --offline > log || cat log; node -r greet -e 0"


def wheel(registry):
    return registry.publish_wheel("greet", "print('hello')")


def uv(agent, registry):
    wheel(registry)
    project = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = ['greet']\n"
    agent.write({"pyproject.toml": f"{project}[[tool.uv.index]]\nurl = '{registry.url}/simple'\ndefault = true\n"})
    sync = f"uv sync --python {BASE_PYTHON}"
    return f"{sync}; rm -r .venv", f"{sync} 2> log; ! grep -i warning log; uv run -q python -m greet"


def pip(agent, registry):
    agent.write({"requirements.txt": wheel(registry)})
    python = os.path.join(sys.prefix, "bin/python")
    options = "--isolated --disable-pip-version-check --trusted-host 127.0.0.1 --retries 0 --no-index -q"
    fetch = f"{BASE_PYTHON if python.startswith('/tmp/') else python} -m pip download {options} -r requirements.txt"
    return f"{fetch}; rm *.whl", f"{fetch}; PYTHONPATH=$(echo *.whl) {BASE_PYTHON} -m greet"


def go(agent, registry):
    registry.publish_go_module("greet", 'const Text = "hello"')
    main = 'package main\nimport "example.org/greet"\nfunc main() { println(greet.Text) }\n'
    agent.write({"go.mod": "module app\ngo 1.19\nrequire example.org/greet v1.0.0\n", "main.go": main})
    warm = f"GOPROXY={registry.url} GOSUMDB=off GOFLAGS=-modcacherw go mod tidy; go build -o /dev/null"
    # Nothing is compiled again but the changed package, and that only once.
    compiled = "go build -v -o /dev/null 2>&1"
    return warm, f'echo "var x = 1" >> main.go; test "$({compiled})" = app; test -z "$({compiled})"; go run .'


def cargo(agent, registry):
    registry.publish_crate("greet", 'pub const TEXT: &str = "hello";')
    agent.write(
        {
            "Cargo.toml": CRATE.format("app") + "[dependencies]\ngreet = '1'\n",
            "src/main.rs": 'fn main() { println!("{}", greet::TEXT); }',
            ".cargo/config.toml": f"[source]\ncrates-io.replace-with = 'a'\na.registry = 'sparse+{registry.url}/'",
        }
    )
    # Cargo has to unpack the package again, into its cache.
    return "cargo fetch; rm -r ~/.cargo/registry/src", "cargo run -q"


def snapshot(folder):
    return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in folder.rglob("*") if not path.is_dir()}


@pytest.mark.parametrize("project", [npm, pnpm, uv, pip, go, cargo])
def test_a_build_finds_what_was_fetched_outside_and_cannot_change_it(agent, registry, project, monkeypatch):
    for name in [name for name in os.environ if name.lower().startswith(SETTINGS)]:
        monkeypatch.delenv(name)
    if RUST:
        monkeypatch.setenv("PATH", f"{RUST}/bin:{os.environ['PATH']}")
    program = shutil.which(project.__name__)
    require(program, project.__name__)
    if os.path.realpath(program).startswith("/tmp/"):  # A clone may lie there, out of the sandbox's sight.
        agent.session = agent.open(roots=[Path(__file__).resolve().parents[2]])
    fetch, build = project(agent, registry)
    # The session has looked for the packages before they were there.
    agent.run("ls -R ~/.cache ~/.npm ~/.local ~/go ~/.cargo")
    subprocess.run(["bash", "-ec", fetch], cwd=agent.path, check=True, capture_output=True)
    home = agent.path.parent / "home"
    before = snapshot(home)
    assert agent.run(build) == "hello\n"
    changed = agent.run("find ~ -type f -exec sh -c 'chmod u+w $0 && echo >> $0 && echo changed' {} ';' 2>/dev/null")
    assert ("changed" in changed, snapshot(home)) == (True, before)


@pytest.mark.parametrize("agent", ["bubblewrap", "srt"], indirect=True)
def test_a_copy_follows_the_real_cache_and_is_the_sessions_own(agent):
    agent.write({"../home/.cache/tool/index": "1\n", "../home/.cache/tool/private": "secret"})
    session = agent.open(deny=["Read(~/.cache/tool/private)"])
    assert (
        agent.run("cd ~/.cache; echo 2 >> tool/index; mkdir new; > new/a; ! cat tool/private late 2>&-", session) == ""
    )
    if agent.sandbox.name == "bubblewrap":
        assert agent.run("cat ~/.cache/tool/index; ls ~/.cache/new", session) == "1\n2\na\n"
    assert agent.run("cat ~/.cache/tool/index; ls ~/.cache") == "1\ntool\n"
    agent.write({f"../home/.cache/{name}": "3\n" for name in ("tool/index", "late", "new/b")})
    assert agent.run("cd ~/.cache; cat tool/index late new/b", session) == "3\n3\n3\n"


def test_a_cache_that_cannot_be_copied_stays_read_only(agent, monkeypatch):
    assert agent.sandbox.can_copy_caches()
    monkeypatch.setenv("XDG_CACHE_HOME", "/sys")  # The kernel makes no overlay of a folder with mounts in it.
    assert agent.run("test -d /sys/kernel; test -w /sys || echo read-only") == "read-only\n"
