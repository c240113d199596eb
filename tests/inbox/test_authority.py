"""Nobody can answer or grant beyond their authority, whichever way they answer."""

import grp
import json
import os
import pty
import subprocess
import sys
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from gatepost import Approval, Approvers, AuthorityError, Desk, Gate, PolicyError, permission_file_policy, policy
from gatepost.cli import main
from gatepost.inbox import shown_request
from gatepost.stores import open_store, records
from gatepost.stores.records import Summary, local_user

POLICY = """
default = "ask"

[[approvers]]
who = "ada"
may = "*"
scopes = ["session", "project", "always"]

[[approvers]]
who = ["jo", "bo"]
may = ["Bash(make *)", "Bash(sed *)", "Edit(docs/**)", "refund"]
scopes = ["session"]

[[approvers]]
who = "jo"
may = "Bash(make test *)"
scopes = ["project"]

[[approvers]]
who = "group:finance"
may = "refund"

[[rules]]
effect = "ask"
tool = "refund"
when = { amount = { gt = 1000 } }
quorum = 2
"""
SMALL, LARGE = ("refund", {"amount": 5}), ("refund", {"amount": 5000})


def bash(command):
    return "bash", {"command": command}


def write(path):
    return "write_file", {"path": path, "content": "x"}


# Who approves, the call, the terms, the context's user, and the refusal (None if the approval counts).
TABLE = [
    ("ada", bash("rm -r build"), {}, None, None),
    ("ada", bash("ninja"), {"scope": "always", "rule": ["*"]}, None, None),
    ("jo", bash("make deploy"), {}, None, None),
    ("jo", bash("make deploy"), {"scope": "session"}, None, None),
    ("jo", bash("make deploy"), {"scope": "session", "rule": ["Bash(make *)"]}, None, None),
    ("jo", bash("make test"), {"scope": "project", "rule": ["Bash(make test *)"]}, None, None),
    ("jo", write("docs/a.md"), {"scope": "session", "rule": ["Edit(docs/*.md)"]}, None, None),
    ("jo", SMALL, {}, "bo", None),
    ("eve", bash("make"), {}, None, "`eve` is not an approver"),
    ("Ada", bash("make"), {}, None, "`Ada` is not an approver"),
    ("group:finance", SMALL, {}, None, "`group:finance` is not an approver"),
    ("jo", bash("ninja"), {}, None, "may not answer for run `ninja`"),
    ("jo", bash("make && rm -r build"), {}, None, "may not answer for run `rm -r build`"),
    ("jo", bash("make > notes.txt"), {}, None, "may not answer for write `notes.txt`"),
    ("jo", bash('make; eval "$x"'), {}, None, "may not answer for"),
    ("jo", bash("sed -i s/a/b/ notes.txt"), {}, None, "may not answer for write `notes.txt`"),
    ("jo", write("docs/../notes.txt"), {}, None, "may not answer for write `notes.txt`"),
    ("jo", bash("make"), {"scope": "always"}, None, "may not approve with the scope `always`"),
    ("bo", bash("make test"), {"scope": "project"}, None, "may not approve with the scope `project`"),
    ("jo", bash("make deploy"), {"scope": "project"}, None, "may not answer for run `make deploy` with the scope"),
    ("jo", bash("make test"), {"scope": "project", "rule": ["Bash(make *)"]}, None, "may not grant `Bash(make *)`"),
    ("jo", bash("make"), {"scope": "session", "rule": ["*"]}, None, "may not grant `*`"),
    ("jo", bash("make"), {"scope": "session", "rule": ["bash"]}, None, "may not grant `bash`"),
    ("jo", bash("make"), {"scope": "session", "rule": ["Bash(make)", "Bash(m*)"]}, None, "may not grant `Bash(m*)`"),
    ("jo", write("docs/a.md"), {"scope": "session", "rule": ["Edit(*.md)"]}, None, "may not grant `Edit(*.md)`"),
    ("jo", SMALL, {"scope": "session", "rule": ["ref*"]}, None, "may not grant `ref*`"),
    ("ada", bash("make"), {}, "ada", "may not approve a call that is made for them"),
    ("ada", bash("make"), {}, " ADA@example.org", "may not approve a call that is made for them"),
    ("ada", bash("make"), {"scope": "always"}, ["bo", "ada"], "may not approve a call that is made for them"),
]


@pytest.fixture
def named(top):
    """The policy on the approver's side."""
    (top / "state").mkdir()
    (top / "state/policy.toml").write_text(POLICY)
    return top / "state/policy.toml"


def at_desk(name, action, id, **terms):
    try:
        getattr(Desk(approver=name), action)(id, **terms)
    except AuthorityError as error:
        return str(error)
    return None


def at_command_line(name, action, id, **terms):
    options = [f"--scope={terms['scope']}"] if terms else []
    options += (f"--rule={rule}" for rule in terms.get("rule", ()))
    with pytest.MonkeyPatch.context() as patch, redirect_stderr(StringIO()) as errors:
        patch.setattr(records, "local_user", lambda: name)
        status = main(["grants" if action == "revoke" else "approvals", action, id, *options])
    assert status == (2 if errors.getvalue() else 0)
    return errors.getvalue() or None


@pytest.fixture(params=["desk", "command line", "web"])
def way(request, named, serve):
    """A function that gives an answer in one way, and returns why it was refused."""
    if request.param != "web":
        return at_desk if request.param == "desk" else at_command_line
    named.write_text("")  # A link is only made for an approver, and outlasts their place in the policy.
    links = serve(names=("ada", "Ada", "jo", "bo", "eve", "group:finance"))[1]
    named.write_text(POLICY)

    def in_browser(name, action, id, **terms):
        address, _, token = links[name].partition("/?token=")
        url = f"{address}/api/{'grants' if action == 'revoke' else 'requests'}/{id}/{action}"
        try:
            urlopen(Request(url, json.dumps(terms).encode(), {"Authorization": f"Bearer {token}"})).close()
        except HTTPError as error:
            with error:
                return json.load(error)["error"] if error.code == 403 else f"status {error.code}"
        return None

    return in_browser


def start(office, call, user=None, permission=None, **options):
    """Begin a call on a machine whose own policy names no approver and no quorum."""
    session = office.session(permission or policy(default="ask"), context={"user": user} if user else None, **options)
    return office.start(call[1], session, call[0])


def test_approving_and_granting_through_the_inbox(way, local):
    for name, call, terms, user, refusal in TABLE:
        result = start(local, call, user)
        (entry,) = local.pending()
        said = way(name, "approve", entry.id, **terms)
        assert said is None if refusal is None else refusal in (said or ""), (name, call, terms, said)
        grants = local.desk.grants()
        assert len(grants) == int(refusal is None and bool(terms))
        if refusal:
            local.desk.deny(entry.id)
        assert result.result(20).allowed == (refusal is None)
        for grant in grants:
            local.desk.revoke(grant.id)


def test_denying_revoking_and_a_quorum_through_the_inbox(way, local):
    result = start(local, bash("ninja"))
    (entry,) = local.pending()
    assert "is not an approver" in way("eve", "deny", entry.id)
    assert "may not answer for run `ninja`" in way("jo", "deny", entry.id)
    wide = local.desk.approve(entry.id, scope="always")
    assert result.result(20).allowed
    narrow = local.answered("make", scope="session")[1]
    assert "is not an approver" in way("eve", "revoke", narrow.id)
    assert "may not revoke another's grant of `Bash(ninja)`" in way("jo", "revoke", wide.id)
    assert way("jo", "revoke", narrow.id) is None
    assert [grant.id for grant in local.desk.grants()] == [wide.id]

    result = start(local, LARGE, "bo")
    (entry,) = local.pending()
    assert "can only be approved once" in way("ada", "approve", entry.id, scope="always")
    assert way("jo", "approve", entry.id) is None
    assert "has already approved" in way("jo", "approve", entry.id)
    assert "made for them" in way("bo", "approve", entry.id)
    assert not result.done()
    assert way("ada", "approve", entry.id) is None
    assert result.result(20).allowed
    assert (local.events[-1]["approver"], local.events[-1]["approvers"]) == ("ada", ["jo", "ada"])


@pytest.mark.parametrize(("name", "call", "terms", "user", "refusal"), TABLE)
def test_an_approver_function_is_held_to_the_session_s_own_policy(named, workspace, name, call, terms, user, refusal):
    gate, events = Gate(workspace, permission_file_policy(workspace)), []
    session = gate.sync_session(
        on_approval=lambda _: Approval("allow", approver=name, **terms), context={"user": user}, on_event=events.append
    )
    result = session.authorize(*call)
    assert result.allowed if refusal is None else refusal in result.text
    assert events[0]["approvers"] == [name]
    if refusal:
        assert (open_store().grants(), session.authorize(*call).allowed) == ([], False)


def test_an_approver_function_cannot_edit_a_call_past_its_authority_or_go_unnamed(named, workspace):
    def outcome(call, approval):
        gate = Gate(workspace, permission_file_policy(workspace))
        result = gate.sync_session(on_approval=lambda _: approval).authorize(*call)
        return "" if result.allowed else result.text

    assert "may not answer" in outcome(bash("make"), Approval("allow", approver="jo", updated_input=bash("ninja")[1]))
    assert "needs 2 approvers" in outcome(SMALL, Approval("allow", approver="ada", updated_input=LARGE[1]))
    assert f"`{local_user()}` is not an approver" in outcome(bash("make"), "allow")
    assert "is not an approver" in outcome(SMALL, Approval("allow", approver="kim", groups=["sales"]))
    assert not outcome(SMALL, Approval("allow", approver="kim", groups=["finance"]))


def test_the_terminal_and_a_coding_agent_s_prompt_answer_as_the_system_s_user(named, local):
    named.write_text(
        POLICY.replace('"bo"', f'"{local_user()}"') + '[[rules]]\neffect = "ask"\nmatch = "Bash(make all)"\nquorum = 2'
    )

    def hook(command):
        event = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(local.workspace)}
        process = local.spawn("hook", "claude-code", stdin=subprocess.PIPE)
        answer = json.loads(process.communicate(json.dumps(event), timeout=60)[0])["hookSpecificOutput"]
        return f"{answer['permissionDecision']}: {answer['permissionDecisionReason']}"

    assert hook("make").startswith("ask")
    assert hook("ninja").startswith(f"deny: gatepost: Permission denied: `{local_user()}` may not answer")
    assert hook("make all").startswith("deny: gatepost: Permission denied: it needs 2 approvers")

    attach = "import os, sys; os.login_tty(0); os.execv(sys.executable, sys.argv[1:])"
    for keys, status in ((b"a\n", 126), (b"y\n", 0)):
        ours, theirs = pty.openpty()
        command = [sys.executable, "-c", attach, sys.executable, "-m", "gatepost", "run", "sed 1q notes.txt"]
        named.write_text(named.read_text().replace('"Edit(docs/**)"', '"Read(**)"'))
        with subprocess.Popen(command, stdin=theirs, cwd=local.workspace) as process, open(ours, "r+b", 0) as screen:
            shown = b""
            while b"may follow: " not in shown:
                shown += screen.read(4096)
            screen.write(keys)
            assert process.wait(60) == status
        os.close(theirs)
    assert local.desk.grants() == []


def test_groups_come_from_the_caller_or_the_system(named, local):
    result = start(local, SMALL)
    (entry,) = local.pending()
    assert [seen.obstacle for seen in Desk(approver="kim").pending()] == ["`kim` is not an approver"]
    assert [(seen.obstacle, seen.scopes) for seen in Desk(approver="kim", groups=["finance"]).pending()] == [
        (None, ("once",))
    ]
    named.write_text(POLICY.replace("finance", grp.getgrgid(os.getgid()).gr_name))
    assert "is not an approver" in at_desk("kim", "approve", entry.id)
    Desk().approve(entry.id)
    assert result.result(20).allowed


def test_the_agent_s_policy_gives_no_authority(named, local):
    own = policy(default="ask", approvers=[Approvers("eve", "*")])
    start(local, bash("make"), permission=own)
    assert "is not an approver" in at_desk("eve", "approve", local.pending()[0].id)


@pytest.mark.parametrize(
    ("changes", "session", "scope"),
    [
        ({"rules": ["*"]}, "s", "session"),
        ({"project": ""}, "s", "project"),
        ({}, "", "session"),
        ({"rules": [], "fingerprint": "0" * 64}, "s", "session"),
    ],
)
def test_a_request_cannot_widen_the_grant_that_it_proposes(named, workspace, changes, session, scope):
    texts = []
    ask = Gate(workspace).sync_session(
        on_approval=lambda asked: texts.append(shown_request.write(asked, "me")) or "deny"
    )
    ask.authorize(*bash("make test"))
    summary = Summary(tool="bash", text="", agent="", requester="", workspace="")
    with open_store().request(json.dumps(json.loads(texts[0]) | changes), summary, session=session, call_id="") as id:
        assert at_desk("jo", "approve", id, scope=scope)
    assert open_store().grants() == []


def test_an_exact_call_can_be_granted_for_the_session(named, local):
    session = local.session(policy(ask=["Bash(make *)", "Edit(**)"]))
    result = local.start("make $target > docs/log", session)
    local.desk.approve(local.pending()[0].id, scope="session")
    assert result.result(20).allowed
    assert local.start("make $target > docs/log", session).result(20).allowed


def test_a_grant_does_not_hold_for_its_approver_s_own_calls_or_get_round_a_quorum(named, local):
    own, large = start(local, SMALL, "ada"), start(local, LARGE, "bo")
    local.pending(2)
    other = start(local, SMALL, "bo")
    local.desk.approve(local.pending(3)[-1].id, scope="always", rule="refund")
    assert other.result(20).allowed
    quick = {"inbox": {"expires": 0.05}}
    calls = [(SMALL, "kim"), (SMALL, "ada"), (LARGE, "kim"), (("refund", {"amount": "lots"}), "kim")]
    assert [start(local, *call, **quick).result(20).outcome for call in calls] == ["allowed", *["expired"] * 3]
    assert (own.done(), large.done(), len(local.desk.pending())) == (False, False, 2)


def test_a_session_s_grant_keeps_its_limits_through_a_handoff(named, workspace):
    gate = Gate(workspace, permission_file_policy(workspace))
    session = gate.sync_session(on_approval=lambda _: Approval("allow", approver="jo", scope="session"))
    assert session.authorize(*SMALL).allowed
    saved = session.handoff()
    resumed = [gate.sync_session(resume=saved, context={"user": user}) for user in ("bo", "jo")]
    assert [other.authorize(*SMALL).allowed for other in resumed] == [True, False]


def test_a_request_of_the_first_release_is_held_to_authority_too(named, local):
    text = (Path(__file__).parents[1] / "samples/request-v1.json").read_text().strip()
    summary = Summary(tool="bash", text="", agent="", requester="", workspace="")
    for stored in (text, json.dumps(json.loads(text) | {"outline": {}})):
        with open_store().request(stored, summary, session="s", call_id="c") as id:
            assert "may not answer" in at_desk("jo", "approve", id)
            assert at_desk("ada", "approve", id) is None


@pytest.mark.parametrize(
    ("layers", "approver", "ignored"),
    [
        ({"managed": "ada", "user": "jo", "project": "eve"}, "ada", 2),
        ({"user": "jo", "project": "eve"}, "jo", 1),
        ({"project": "eve"}, None, 1),
    ],
)
def test_only_the_first_of_the_managed_and_user_layers_that_names_approvers_counts(
    top, local, monkeypatch, layers, approver, ignored
):
    (top / "state").mkdir()
    files = {
        "managed": "managed.toml",
        "user": "state/policy.toml",
        "project": local.workspace / ".gatepost/policy.toml",
    }
    for layer, file in files.items():
        (top / file).write_text(f'[[approvers]]\nwho = "{layers[layer]}"\nmay = "*"' if layer in layers else "")
    monkeypatch.setenv("GATEPOST_MANAGED_POLICY", str(top / "managed.toml"))
    monkeypatch.chdir(local.workspace)
    start(local, bash("make"))
    local.pending()
    for source in (None, top / "state/policy.toml", permission_file_policy(local.workspace)):
        able = [name for name in ("ada", "jo", "eve") if not Desk(approver=name, policy=source).pending()[0].obstacle]
        assert able == ([approver] if approver else ["ada", "jo", "eve"])
    assert (
        sum("`approvers` is ignored" in text for text in permission_file_policy(local.workspace).status().ignored)
        == ignored
    )


def test_nobody_can_answer_while_the_policy_is_broken(named, local):
    result = start(local, bash("make"))
    (entry,) = local.pending()
    named.write_text(POLICY + "[")
    for answer in (local.desk.approve, local.desk.deny):
        with pytest.raises(PolicyError, match="who may answer is not known"):
            answer(entry.id)
    named.write_bytes(b"\xef\xbb\xbf" + POLICY.replace("\n", "\r\n").replace("session", "Session").encode())
    local.desk.approve(entry.id, scope="session")
    assert result.result(20).allowed


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('[[approvers]]\nwho = "ada"', "needs `who` and `may`"),
        ('[[approvers]]\nwho = []\nmay = "*"', "`who` must be a string, or a list of one or more"),
        ('[[approvers]]\nwho = "group:"\nmay = "*"', "names nobody"),
        ('[[approvers]]\nwho = "*"\nmay = "*"', "names nobody"),
        ('[[approvers]]\nwho = "ada"\nmay = "Bash(make"', "does not end with `)`"),
        ('[[approvers]]\nwho = "ada"\nmay = "*"\nscopes = ["allways"]', "did you mean `always`"),
        ('[[approvers]]\nwho = "ada"\nmay = "*"\nscope = "once"', "did you mean `scopes`"),
        ('[approvers]\nwho = "ada"\nmay = "*"', "double brackets"),
        ("approvers = []", "`approvers` is empty"),
        ('[[rules]]\neffect = "allow"\ntool = "x"\nquorum = 2', "only a rule that asks"),
        ('[[rules]]\neffect = "ask"\ntool = "x"\nquorum = 0', "from 1 up"),
        ('[[rules]]\neffect = "ask"\ntool = "x"\nquorum = "2"', "must be a whole number"),
    ],
)
def test_mistakes_are_explained(named, text, problem):
    named.write_text(text)
    (error,) = permission_file_policy().status().errors
    assert problem in str(error)
