"""Choosing a sandbox, and what is said when it cannot do what is asked."""

import json
import os
from pathlib import Path

import pytest
from support import git

from gatepost.confinement import Confinement, SandboxError
from gatepost.errors import UsageError
from gatepost.sandbox import end_session, open_sandbox
from gatepost.sandbox.srt import file_rules, network_rules


@pytest.fixture
def programs(top, monkeypatch):
    """The only folder in which programs are found."""
    (top / "bin").mkdir()
    monkeypatch.setenv("PATH", str(top / "bin"))
    monkeypatch.setattr(os, "defpath", str(top / "bin"))
    return top / "bin"


def test_a_sandbox_opens_by_name_or_as_given(sandbox):
    assert open_sandbox(sandbox.name).name == sandbox.name
    assert open_sandbox(sandbox) is sandbox


@pytest.mark.parametrize("choice", [True, "auto"])
def test_linux_gets_bubblewrap(bubblewrap, choice):
    assert open_sandbox(choice).name == bubblewrap.name


@pytest.mark.parametrize("choice", ["bublewrap", "", False, None, 1])
def test_anything_else_is_refused(choice):
    with pytest.raises(UsageError, match=r"(?s)is not a sandbox.*`bubblewrap`"):
        open_sandbox(choice)


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize(("name", "fix"), [("bubblewrap", "apt install bubblewrap"), ("srt", "npm install")])
def test_a_missing_program_says_how_to_install_it(name, fix):
    with pytest.raises(SandboxError, match="not installed") as raised:
        open_sandbox(name)
    assert fix in raised.value.help


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("echo 'No permissions to create a namespace' >&2; exit 1", "does not start: No permissions"),
        ("exit 0", "does not start: exit status 0"),
        ('while [ "$1" != --chdir ]; do shift; done; cd "$2"; shift 3; exec "$@"', "does not confine"),
    ],
)
def test_a_sandbox_that_does_not_work_is_an_error(programs, script, problem):
    (programs / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
    (programs / "bwrap").chmod(0o755)
    with pytest.raises(SandboxError, match=problem):
        open_sandbox("bubblewrap")


def test_a_probe_is_remembered(bubblewrap, request):
    bubblewrap.probe()
    request.getfixturevalue("programs")
    assert open_sandbox(bubblewrap) is bubblewrap


def test_more_paths_than_bubblewrap_has_arguments_for_are_protected(bubblewrap, project):
    keys = [project.path / f"{number}.key" for number in range(4000)]
    for key in keys:
        key.touch()
    project.confine(unreadable=tuple(map(str, keys[:3000])), unwritable=tuple(map(str, keys[3000:])))
    script = 'for key in *.key; do true < "$key" && echo read; true >> "$key" && echo written; done'
    assert project.run(bubblewrap, "bash", "-c", script).stdout == "read\n" * 1000


@pytest.mark.parametrize(
    ("domains", "denied", "allowed"),
    [
        (["Example.org", "*.example.org", "::1"], ["a.example.org"], ["example.org", "*.example.org", "[::1]"]),
        (["*", "*.org", "intranet", "a*.example.org", "example.org"], ["x.org"], ["example.org"]),
        (["a.com", "*.b.com", "a.org", "*.b.org"], ["*.com"], ["a.org", "*.b.org"]),
        (["*.a.org", "www.a.org", "ads1.a.org", "*.b.org"], ["ads*.a.org"], ["www.a.org", "*.b.org"]),
        (["a.org", "*.a.org"], ["*"], []),
        (["*.a.org"], ["intranet"], ["*.a.org"]),
    ],
)
def test_domains_that_srt_cannot_express_are_never_widened(domains, denied, allowed):
    confinement = Confinement("/w", ("/w",), domains=tuple(domains), denied_domains=tuple(denied))
    assert network_rules(confinement)["allowedDomains"] == allowed


def test_the_file_rules_for_macos_hold_under_srt(srt, project, monkeypatch):
    """On Linux this shows that srt takes these settings, and what it makes of them there."""
    monkeypatch.setattr("gatepost.sandbox.srt._LINUX", False)
    monkeypatch.chdir(project.top / "out")
    project.path = project.path.rename(project.top / "plain")
    project.confine(roots=project.paths("."), unreadable=project.paths(".env"), unwritable=project.paths(".gatepost"))
    work = ["open('new', 'w')", "open(os.environ['TMPDIR'] + '/new', 'w')"]
    denied = ["open('.env').read()", "open('.gatepost/policy.toml', 'w')", "open('../out/a', 'w')"]
    assert project.attempt(srt, *work, *denied) == work


def test_on_macos_a_session_keeps_its_temporary_folder_and_caches_and_git_is_wrapped(srt, project, monkeypatch):
    monkeypatch.setattr("gatepost.sandbox.srt._LINUX", False)
    project.path = project.path.rename(project.top / "plain")
    monkeypatch.chdir(project.top / "out")
    git(project.path, "init", "-q")
    git(project.path, "add", ".env")
    project.confine(roots=project.paths("."), unreadable=project.paths(".env"), unwritable=(), session=str(project.top))
    project.run(srt, "sh", "-c", 'mkdir -p "$GOCACHE" && echo kept | tee "$TMPDIR/note" > "$GOCACHE/note"')
    ended = project.run(srt, "sh", "-c", 'cat "$TMPDIR/note" "$GOCACHE/note"; git status -s .env')
    end_session(str(project.top))
    assert ended.stdout == "kept\nkept\nA  .env\n"


@pytest.mark.parametrize(("domains", "opened"), [((), False), (("example.org",), False), (("localhost",), True)])
def test_on_macos_loopback_opens_only_with_its_rule(srt, monkeypatch, domains, opened):
    monkeypatch.setattr("gatepost.sandbox.srt._LINUX", False)
    with srt.wrap(["true"], "/", Confinement("/w", ("/w",), domains=domains)) as launch:
        settings = json.loads(Path(launch.argv[launch.argv.index("--settings") + 1]).read_text())
    assert settings["network"]["allowLocalBinding"] is opened


@pytest.mark.parametrize("field", ["roots", "unreadable", "unwritable"])
def test_on_macos_a_path_that_srt_would_read_as_a_glob_is_refused(field):
    confinement = Confinement(**{"workspace": "/w", "roots": ("/w",), field: ("/w/site[old]",)})
    with pytest.raises(SandboxError, match=r"cannot confine `/w/site\[old\]`"):
        file_rules(confinement, "/tmp/scratch/one")
