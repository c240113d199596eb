"""Policy files: their format, their layers, and their changing while a gate runs."""

import json
import os
import threading
import time

import pytest

from gatepost import Gate, Rule, compose_policies, permission_file_policy
from gatepost.paths import places
from gatepost.policies import documents, reloading
from gatepost.policies.layers import single_file_policy

MAKE, TOUCH = ("bash", {"command": "make"}), ("write_file", {"path": "a.txt", "content": ""})
READ, DELETE = ("read_file", {"path": "notes.txt"}), ("delete_file", {"path": "notes.txt"})


@pytest.fixture
def layered(top, workspace, monkeypatch):
    monkeypatch.setattr(places, "SYSTEM_POLICY", str(top / "etc/policy.toml"))
    paths = {
        "managed": top / "etc/policy.toml",
        "user": top / "state/policy.toml",
        "project": workspace / ".gatepost/policy.toml",
    }

    def build(mode=None, options=None, **texts):
        for name, text in texts.items():
            paths[name].parent.mkdir(exist_ok=True)
            paths[name].write_text(text)
        build.policy = permission_file_policy(workspace, **options or {})
        return Gate(workspace, build.policy, mode=mode)

    build.paths = paths
    return build


def decisions(gate):
    return " ".join(gate.check(*call).decision for call in (READ, TOUCH, MAKE, DELETE))


YOLO, EDITS = 'mode = "yolo"\n', 'mode = "accept-edits"\n'


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ({}, "allow ask ask ask"),
        ({"user": EDITS}, "allow allow ask ask"),
        ({"user": 'default = "allow"'}, "allow allow allow allow"),
        ({"user": 'allow = ["bash"]', "managed": 'deny = ["bash"]\nallow = ["write_file"]'}, "allow allow deny ask"),
        ({"user": 'default = "allow"', "managed": 'deny = ["bash"]'}, "allow allow deny allow"),
        ({"user": 'default = "allow"', "managed": EDITS}, "allow allow ask ask"),
        ({"user": YOLO, "managed": EDITS}, "allow allow ask ask"),
        ({"managed": YOLO}, "allow allow allow ask"),
        ({"user": 'default = "ask"', "managed": 'mode = "plan"'}, "ask deny deny deny"),
        # A project can only restrict.
        ({"project": f'{YOLO}default = "allow"\nallow = ["*"]'}, "allow ask ask ask"),
        ({"user": YOLO, "project": EDITS}, "allow allow ask ask"),
        ({"user": 'default = "allow"', "project": EDITS}, "allow allow ask ask"),
        ({"user": 'allow = ["*"]', "project": 'ask = ["bash"]\ndeny = ["Edit(*.txt)"]'}, "allow deny ask deny"),
        ({"user": 'allow = ["*"]', "project": 'mode = "plan"'}, "allow deny deny deny"),
        ({"user": 'default = "deny"', "project": 'ask = ["*"]'}, "deny deny deny deny"),
        ({"user": 'default = "deny"\nask = ["bash"]'}, "deny deny ask deny"),
        ({"user": 'allow = ["*"]', "project": "sealed = true"}, "allow allow allow allow"),
        # A seal voids every other layer's grants.
        ({"managed": 'sealed = true\nallow = ["bash"]', "user": f'{YOLO}allow = ["*"]'}, "allow ask allow ask"),
        ({"managed": 'sealed = true\ndefault = "deny"', "user": 'ask = ["*"]'}, "deny deny deny deny"),
        ({"managed": f"sealed = true\n{YOLO}", "user": 'deny = ["bash"]'}, "allow allow deny ask"),
        (
            {"managed": "sealed = true", "mode": "yolo", "options": {"inline_rules": [Rule("allow", "*")]}},
            "allow ask ask ask",
        ),
        # A chosen mode replaces the user's alone.
        ({"user": 'mode = "plan"', "mode": "yolo"}, "allow allow allow ask"),
        ({"mode": "yolo"}, "allow allow allow ask"),
        ({"managed": EDITS, "mode": "yolo"}, "allow allow ask ask"),
        ({"project": 'mode = "plan"', "mode": "yolo"}, "allow deny deny deny"),
        ({"options": {"inline_rules": [Rule("allow", "bash")], "default": "deny"}}, "deny deny allow deny"),
    ],
)
def test_layers_pool(layered, layers, expected):
    assert decisions(layered(**layers)) == expected


def test_status_lists_what_was_loaded_and_ignored(layered):
    project = f'{YOLO}default = "allow"\ndry_run = true\nroots = ["/"]\nallow = ["bash"]\n[tools.x]\nkind = "readonly"'
    gate = layered(user="# mine", project=project)
    status = layered.policy.status()
    assert status.loaded == (str(layered.paths["user"]), str(layered.paths["project"]))
    assert [line.split("`")[1] for line in status.ignored] == [
        "bash",
        "roots",
        "tools",
        "dry_run",
        "bypass-permissions",
        "allow",
    ]
    assert gate.check("read_file", {"path": "../outside/data.txt"}).decision == "deny"
    assert gate.check("x", {}).decision == "ask"


def test_a_finding_names_the_file_of_its_rule(layered):
    assert layered(managed='deny = ["bash"]').check(*MAKE).deciding.source == str(layered.paths["managed"])


def test_a_named_managed_file_must_exist(layered, top, monkeypatch):
    monkeypatch.setenv("GATEPOST_MANAGED_POLICY", str(top / "org.toml"))
    gate = layered(managed='deny = ["bash"]')
    assert "no such policy file" in gate.check(*READ).reason
    (top / "org.toml").write_text('deny = ["write_file"]')
    assert decisions(gate) == "allow deny deny ask"


def test_a_single_file_replaces_user_and_project_but_not_managed(layered, top, workspace):
    layered(managed='deny = ["bash"]', user='deny = ["*"]', project='deny = ["*"]')
    (workspace / "mine.toml").write_text('default = "allow"')
    gate = Gate(workspace, single_file_policy(workspace / "mine.toml"))
    assert decisions(gate) == "allow allow deny allow"
    assert gate.check("bash", {"command": "> mine.toml"}).deciding.source == "safety"


def test_roots_tools_and_commands(layered, top):
    gate = layered(
        user=f"""{EDITS}roots = ["../outside"]
        allow = ["Bash(@known)"]
        deny = ["Edit(LICENSE)"]
        [tools.move]
        kind = "write"
        deletes = ["source"]
        writes = "to.path"
        [tools.peek]
        reads = "file"
        [commands.mycat]
        kind = "known"
        operands = "read*"
        """
    )
    calls = [
        ("write_file", {"path": "../outside/x", "content": ""}),
        ("move", {"source": "a", "to": {"path": "b"}}),
        ("move", {"source": "a", "to": {"path": "LICENSE"}}),
        ("move", {"source": 5}),
        ("peek", {"file": "notes.txt"}),
        ("peek", {"file": "../home/diary.txt"}),
        ("bash", {"command": "mycat notes.txt"}),
        ("bash", {"command": "mycat .env"}),
    ]
    assert " ".join(gate.check(*call).decision for call in calls) == "allow ask deny deny allow ask allow ask"


class TestChanges:
    def test_they_take_effect_on_the_next_call(self, layered, workspace):
        gate = layered(user='allow = ["bash"]')
        composed = Gate(workspace, compose_policies(layered.policy, lambda request: "allow"))
        seen = []
        for text in ('deny  = ["bash"]', 'allow = ["bash"]', "deny = [", 'allow = ["bash"]', None):
            layered.paths["user"].write_text(text) if text else layered.paths["user"].unlink()
            seen.append((gate.check(*MAKE).decision, composed.check(*MAKE).decision))
        assert seen == [(decision, decision) for decision in ("deny", "allow", "deny", "allow", "ask")]

    def test_while_a_file_is_broken_every_call_is_denied_with_the_error(self, layered):
        verdict = layered(user='allow = ["*"]', project="dney = []").check(*READ)
        assert verdict.decision == "deny"
        assert "policy.toml:1: unknown key `dney`; did you mean `deny`?" in verdict.reason

    def test_a_half_written_file_drops_no_deny(self, layered):
        gate = layered(user='default = "allow"\ndeny = ["read_file"]')
        with layered.paths["user"].open("w") as file:
            assert gate.check(*READ).decision == "deny"
            print('default = "allow"', file=file, flush=True)
            assert gate.check(*READ).decision == "deny"
        assert gate.check(*READ).decision == "allow"

    def test_an_emptied_file_counts_only_once_it_has_stayed_empty(self, layered):
        gate = layered(user='deny = ["read_file"]')
        layered.paths["user"].write_text("")
        assert gate.check(*READ).decision == "deny"
        os.utime(layered.paths["user"], (0, time.time() - reloading._EMPTY_FOR - 1))
        assert gate.check(*READ).decision == "allow"

    @pytest.mark.parametrize("style", ["rename over", "truncate", "move aside"])
    def test_no_save_drops_a_deny(self, layered, workspace, style):
        gate = layered(user='default = "allow"\ndeny = ["read_file"]')
        path, done = layered.paths["user"], threading.Event()

        def save():
            for _ in range(60):
                if style == "move aside":
                    path.rename(f"{path}~")
                target = path.with_suffix(".new") if style == "rename over" else path
                with target.open("w") as file:
                    print('default = "allow"', file=file, flush=True)
                    time.sleep(0.001)
                    print('deny = ["read_file"]', file=file)
                target.rename(path)
                time.sleep(0.002)
            done.set()

        threading.Thread(target=save).start()
        seen = set()
        while not done.is_set():
            # A hook is a new process, with no earlier version to fall back on.
            seen |= {each.check(*READ).decision for each in (gate, Gate(workspace, permission_file_policy(workspace)))}
        assert seen == {"deny"}


SAMPLE = 'mode = "accept-edits"\n\ndeny = [\n  "Read(notes.txt)",\n]\n'


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("p.toml", SAMPLE.encode()),
        ("p.toml", SAMPLE.encode("utf-8-sig")),
        ("p.toml", SAMPLE.replace("\n", "\r\n").encode()),
        ("p.toml", SAMPLE.replace("accept-edits", "Accept-Edits").replace("Read(", " read( ").encode()),
        ("P.JSON", json.dumps({"mode": "accept-edits", "deny": ["Read(notes.txt)"]}).encode("utf-8-sig")),
    ],
)
def test_a_file_as_people_save_it(top, workspace, name, data):
    (top / name).write_bytes(data)
    assert decisions(Gate(workspace, single_file_policy(top / name))) == "deny allow ask deny"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.toml", "\nalow = []", "p.toml:2: unknown key `alow`\n  help: did you mean `allow`?"),
        ("p.toml", "Deny = []", "p.toml:1: unknown key `Deny`\n  help: did you mean `deny`?"),
        ("p.toml", 'mode = "paln"', "p.toml:1: mode: `paln` is no mode\n  help: did you mean `plan`?"),
        ("p.toml", 'deny = "bash"', "p.toml:1: deny: it must be a list, not a string"),
        ("p.toml", 'deny = [\n"bash",\n"Bash(ls",\n]', "p.toml:3: deny[1]: `Bash(ls`: it does not end with `)`"),
        ("p.toml", 'dry_run = "yes"', "p.toml:1: dry_run: it must be true or false, not a string"),
        ("p.toml", "version = 2", "p.toml:1: version: the file is from a newer release of gatepost: it has version 2"),
        ("p.toml", "version = 0", "p.toml:1: version: this gatepost reads version 1, not 0"),
        (
            "p.toml",
            '[[rules]]\neffect = "ask"\ntool = "a"\n[[rules]]\ntool = "b"',
            "p.toml:4: rules[1]: the rule has no `effect`",
        ),
        ("p.toml", '[[rules]]\neffect = "ask"\ntool = "a"\ndeny = []', "go above its first table"),
        ("p.toml", '[[rules]]\neffect = "allow"\nmatch = []\ntool = "a"', "`match` is empty"),
        ("p.toml", '[[rules]]\neffect = "ask"\nwhere = "x"', "p.toml:3: rules[0]: unknown key `where`"),
        ("p.toml", '[tools.x]\nkind = "read"', "did you mean `readonly`?"),
        ("p.toml", '[tools.bash]\nkind = "readonly"', "built-in tool"),
        ("p.toml", '[commands.cat]\nkind = "known"', "commands.cat"),
        ("p.toml", '[[tests]]\ncommand = "ls"', "a test has `expect`"),
        ("p.toml", 'roots = ["/tmp/*"]', "roots[0]"),
        ("p.toml", "deny = [", "p.toml: not valid TOML"),
        ("p.toml", "a = " + "[" * 5000, "nested too deeply"),
        ("p.toml", '{"deny": []}', "the ending `.json`"),
        ("p.toml", "#" * (documents.MAX_BYTES + 1), "past the limit"),
        ("p.json", '{"deny": ["a"], "deny": []}', "the key `deny` stands twice"),
        ("p.toml", 'deny = [\n"Bash(ls)",\n"Bash(ls",\n]', "p.toml:3: deny[1]"),
        ("p.toml", 'deny = ["Bash(rm *), Bash(dd *)"]', "several rules in one string"),
        ("p.toml", 'deny = ["Read(a) edit(b)"]', "several rules in one string"),
        ("p.toml", 'roots = ["$HOME/lib"]', "write `~/` for home"),
        ("p.toml", "version = 1.0", "a whole number"),
        ("p.toml", '[rules]\neffect = "deny"', "double brackets"),
        ("p.json", '{"permissions": {}}', "`gatepost import`"),
        (
            "p.toml",
            "\ndeny = [\u201cbash\u201d]",
            "p.toml:2: not valid TOML: invalid value at column 9\n  help: retype",
        ),
        ("p.toml", "mode\xa0= 1", "the no-break space"),
        ("p.toml", "deny = []\rask = []", "LF or CRLF"),
        ("p.toml", "mode = plan", "put text in quotes"),
        ("p.toml", "deny = []\ndeny = []\n", "stands twice"),
        ("p.toml", 'deny = ["a"\n"b"]', "a comma between items"),
        ("p.toml", r'roots = ["C:\Users"]', "each backslash twice"),
        ("p.toml", "deny:\n  - bash", "`key = value`"),
        ("p.json", '{"deny": [],\n}', "no comma after a last item"),
        ("p.json", "// mine\n{}", "no comments"),
        ("p.toml", "a." * 100_000 + "a = 1", "limit of 64 dots"),
        ("p.toml", "x = { " + "'a b' . \"c\"." * 50_000 + "a = 1 }", "limit of 64 dots"),
        ("p.json", json.dumps({"deny": ["a"] * 50_001}), "limit of 50,000 rules"),
        ("p.json", json.dumps({"rules": [{"effect": "deny", "match": ["a"] * 50_001}]}), "limit of 50,000 rules"),
        ("p.json", json.dumps({"deny": ["a" * 10_001]}), "limit of 10,000 characters"),
        ("p.json", "[]", "it must be a table, not a list"),
        ("p.json", '{"deny": null}', "not null"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_names_file_place_and_fix(top, name, text, message):
    (top / name).write_text(text)
    (error,) = single_file_policy(top / name).status().errors
    assert message in str(error)
    assert str(error).startswith(str(top / name))


def test_parentheses_and_dots_that_only_look_like_mistakes(top):
    rules = ["Read(app/(a)/Read(b))", "Bash(grep 'Read(a), Read(b)')", *(f"Read(./{n}.a)" for n in range(100))]
    document = documents.parse_document(f"deny = {json.dumps(rules)}".encode(), "p.toml")
    assert [rule.name for rule in document.rules] == rules


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda p: p.write_text(SAMPLE, "utf-16"), "save it as UTF-8"),
        (os.mkdir, "not a regular"),
        (os.mkfifo, "not a regular"),
    ],
)
def test_a_file_that_cannot_be_read(top, make, message):
    make(top / "p.toml")
    assert message in str(single_file_policy(top / "p.toml").status().errors[0])


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_broken_managed_file_denies_in_a_composed_policy_too(layered, workspace, dry_run):
    layered(managed="deny = [")
    session = Gate(workspace, compose_policies(layered.policy, lambda request: "allow")).sync_session(dry_run=dry_run)
    result = session.authorize(*READ)
    assert not result.allowed
    assert "a policy file is broken" in result.text
