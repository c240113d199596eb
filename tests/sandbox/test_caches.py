"""Real builds find their caches warm, and cannot change them. The packages come from a registry of our own."""

import functools
import hashlib
import http.server
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest
from support import BASE_PYTHON, require, rust_toolchain

RUST = rust_toolchain()
SETTINGS = ("npm_", "pnpm_", "pip_", "uv_", "go", "cargo_")


class Registry:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def put(self, name, content):
        content = content.encode() if isinstance(content, str) else content
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content)
        return content


@pytest.fixture
def registry(top):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def end_headers(self):
            self.send_header("Cache-Control", "max-age=100000")
            super().end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=top)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Registry(top, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def tarball(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def node_project(agent, registry):
    facts = {"name": "greet", "version": "1.0.0"}
    files = {"package/package.json": json.dumps(facts), "package/index.js": "console.log('hello')"}
    packed = registry.put("greet.tgz", tarball(files))
    dist = {"tarball": f"{registry.url}/greet.tgz", "shasum": hashlib.sha1(packed).hexdigest()}
    versions = {"versions": {"1.0.0": {**facts, "dist": dist}}, "time": {"1.0.0": "2020-01-01T00:00:00.000Z"}}
    registry.put("greet", json.dumps({"name": "greet", "dist-tags": {"latest": "1.0.0"}, **versions}))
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
    facts = {
        "METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    files = {"greet.py": "print('hello')", **{f"greet-1.0.dist-info/{name}": text for name, text in facts.items()}}
    registry.put("simple/greet/greet-1.0-py3-none-any.whl", zipped(files))
    return f"{registry.url}/simple/greet/greet-1.0-py3-none-any.whl"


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
    module = registry.put("example.org/greet/@v/v1.0.0.mod", "module example.org/greet\n").decode()
    files = {"go.mod": module, "greet.go": 'package greet\nconst Text = "hello"\n'}
    registry.put("example.org/greet/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
    registry.put("example.org/greet/@v/v1.0.0.zip", zipped({f"example.org/greet@v1.0.0/{n}": files[n] for n in files}))
    main = 'package main\nimport "example.org/greet"\nfunc main() { println(greet.Text) }\n'
    agent.write({"go.mod": "module app\ngo 1.19\nrequire example.org/greet v1.0.0\n", "main.go": main})
    warm = f"GOPROXY={registry.url} GOSUMDB=off GOFLAGS=-modcacherw go mod tidy; go build -o /dev/null"
    # Nothing is compiled again but the changed package, and that only once.
    compiled = "go build -v -o /dev/null 2>&1"
    return warm, f'echo "var x = 1" >> main.go; test "$({compiled})" = app; test -z "$({compiled})"; go run .'


def cargo(agent, registry):
    manifest = "[package]\nname = '{}'\nversion = '1.0.0'\nedition = '2021'\n"
    files = {"Cargo.toml": manifest.format("greet"), "src/lib.rs": 'pub const TEXT: &str = "hello";'}
    packed = registry.put("greet.crate", tarball({f"greet-1.0.0/{name}": text for name, text in files.items()}))
    facts = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(packed).hexdigest()}
    registry.put("gr/ee/greet", json.dumps(facts))
    registry.put("config.json", json.dumps({"dl": registry.url + "/{crate}.crate"}))
    agent.write(
        {
            "Cargo.toml": manifest.format("app") + "[dependencies]\ngreet = '1'\n",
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
