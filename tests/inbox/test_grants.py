"""What a grant lifts, where, and for how long."""

import asyncio
import json
import subprocess
import time

import pytest

from gatepost import Approval, Gate, Tool, compose_policies, permission_file_policy, policy
from gatepost.engine.grants import Grant
from gatepost.errors import GatepostError, UsageError
from gatepost.stores import existing_store

ALL = ("once", "session", "project", "always")


@pytest.mark.parametrize(
    ("scope", "reach"),
    [("once", []), ("session", ["same"]), ("project", ["same", "later"]), ("always", ["same", "later", "elsewhere"])],
)
def test_each_scope_reaches_as_far_as_it_says(office, scope, reach):
    office.answered("make test", office.session(session_id="a"), scope=scope)
    places = {
        "same": {"session_id": "a"},
        "later": {"session_id": "b"},
        "elsewhere": {"session_id": "a", "workspace": office.workspace.parent / "outside"},
    }
    assert [name for name in places if office.outcome("make test", **places[name]) == "allowed"] == reach
    assert office.outcome("make test deploy", session_id="a") == "expired"


def test_a_project_s_grant_holds_in_its_worktrees_and_is_not_in_the_repository(local, top):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "-C", top / "main"]
    (top / "main").mkdir()
    for words in (
        ["init", "-q"],
        ["commit", "-q", "--allow-empty", "-m", "start"],
        ["worktree", "add", "-q", "../tree"],
    ):
        subprocess.run([*git, *words], check=True)
    local.answered("make > log.txt", local.session(workspace=top / "tree"), scope="project")
    assert local.outcome("make > log.txt", workspace=top / "main") == "allowed"
    assert [path.name for name in ("main", "tree") for path in (top / name).iterdir()] == [".git", ".git"]


def careful(request):
    return "ask"


class Careful:
    def check(self, request):
        return "ask"


class Wary(Careful):
    pass


@pytest.mark.parametrize("scope", ["project", "always"])
@pytest.mark.parametrize("through_the_inbox", [True, False])
def test_a_lasting_grant_lifts_the_ask_of_no_callback_but_the_one_it_answered(local, scope, through_the_inbox):
    callbacks = [
        careful,
        Careful(),
        Wary(),
        lambda request: "ask",
        lambda request: "ask",
    ]
    for at, callback in enumerate([None, *callbacks]):
        if through_the_inbox:
            local.answered("make", local.session(callback), scope=scope)
        else:
            local.outcome("make", local.session(callback, on_approval=lambda _: Approval("allow", scope=scope)))
        # The default asks as well, and its finding hides the callback's.
        sessions = (local.session(compose_policies("default", each), on_approval=None) for each in callbacks)
        assert [session.authorize("bash", {"command": "make"}).allowed for session in sessions] == [
            own < at for own in range(len(callbacks))
        ]


def test_the_same_callback_in_another_program_or_subagent_asks_again(local):
    local.answered("make", local.session(careful, host="shop"), scope="always")
    shop, bank = (local.session(careful, host=host, on_approval=None) for host in ("shop", "bank"))
    sessions = shop, shop.child("helper"), shop.child("helper", permission=careful), bank
    assert [each.authorize("bash", {"command": "make"}).allowed for each in sessions] == [True, True, False, False]


def test_a_grant_leaves_waiting_the_call_that_another_callback_asks_about(local):
    waiting = local.start("make", local.session(careful))
    (held,) = local.pending()
    other = local.start("make")
    local.desk.approve(next(entry.id for entry in local.pending(2) if entry.id != held.id), scope="always")
    assert other.result(20).allowed
    local.desk.deny(held.id)
    assert waiting.result(20).outcome == "denied"


def test_the_proposed_rule_covers_the_part_that_asked(local):
    local.start("git status && make test", local.session(policy(allow=["Bash(git status)"], default="ask")))
    (entry,) = local.pending()
    assert (entry.call.rules, entry.call.scopes) == (("Bash(make test)",), ALL)
    assert [entry.call.command[start:end] for start, end in entry.call.deciding_spans] == ["make test"]


@pytest.mark.parametrize(
    ("permission", "command", "outcome"),
    [
        (policy(default="ask"), "make", "allowed"),
        (lambda request: "ask", "make", "expired"),
        (policy(ask=["Bash(make *)"], default="ask"), "make", "expired"),
        (policy(deny=["Bash(make *)"], default="ask"), "make", "denied"),
        (policy(default="deny"), "make", "denied"),
        (policy(default="ask"), "cat .env", "expired"),
        (policy(default="ask"), "make > .gatepost/policy.toml", "denied"),
        ("plan", "make", "denied"),
    ],
)
def test_what_a_grant_lifts(local, permission, command, outcome):
    local.desk.store.add_grant(Grant(scope="always", rules=("bash", "Read(./.env)")))
    assert local.outcome(command, permission=permission) == outcome


@pytest.mark.parametrize("command", ["deploy --token abc123", "PASSWORD=hunter2; login $PASSWORD", "make $TARGET"])
def test_no_rule_is_proposed_that_would_hold_a_secret_or_a_guess(local, command):
    local.start(command)
    (entry,) = local.pending()
    assert (entry.call.rules, entry.call.scopes, entry.call.scopes_with_rule) == ((), ("once", "session"), ALL)


def proposed(gate, tool, input):
    seen = []
    gate.sync_session(on_approval=lambda request: seen.append(request.rules) or "deny").authorize(tool, input)
    return seen[0]


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("python3 - <<'EOF'\nprint(1)\nEOF", ()),
        ("psql prod <<EOF\n$QUERY\nEOF", ()),
        ("(psql prod) <<< 'select 1'", ()),
        ("echo 'select 1' | timeout 5 psql prod", ()),
        ("psql prod < notes.txt", ()),
        ("git apply <<EOF\npatch\nEOF", ()),
        ("make 2>&1 | tail", ("Bash(make)",)),
        ("make || ninja", ("Bash(make)", "Bash(ninja)")),
        ("make && cat > a.txt <<EOF\nhi\nEOF", ("Bash(make)", "Edit(./a.txt)")),
        ("mkdir -p ../outside", ()),
        ("cp -r ./tree/. ../outside", ()),
        ("rm -r tree", ("Delete(./tree)",)),
    ],
)
def test_no_rule_is_proposed_that_would_allow_any_input_or_a_whole_folder(workspace, command, rules):
    (workspace / "tree").mkdir()
    gate = Gate(workspace, policy(allow=["Bash(@known)"], default="mode"))
    assert proposed(gate, "bash", {"command": command}) == rules


def test_a_tool_s_name_is_not_proposed_where_it_would_allow_other_paths(workspace):
    gate = Gate(workspace, tools=[Tool(name="upload", kind="execute", reads=["path"])])
    assert proposed(gate, "upload", {"path": "notes.txt"}) == ()
    assert proposed(gate, "ping", {"times": 1}) == ("ping",)


def test_a_new_grant_clears_the_requests_of_dead_agents_that_it_covers(local):
    for command in ("make one", "make two", "ninja"):
        process = local.spawn("run", "--inbox", command)
        process.stderr.readline()
        process.kill()
        process.wait()
    local.desk.approve(local.pending(3)[0].id, scope="project", rule="Bash(make *)")
    assert [entry.call.command for entry in local.desk.pending()] == ["ninja"]


def test_a_sealed_policy_takes_no_rule_from_a_grant(local, top):
    (top / "managed.toml").write_text("sealed = true")
    local.desk.store.add_grant(Grant(scope="always", rules=("bash",)))
    local.start("make", local.session(permission_file_policy(local.workspace, managed_file=top / "managed.toml")))
    (entry,) = local.pending()
    assert (entry.call.scopes, entry.call.scopes_with_rule) == (("once", "session"), ())


def test_where_no_rule_could_lift_the_ask_the_session_remembers_the_exact_call(office):
    result = office.start("cat .env", office.session(session_id="a"))
    (entry,) = office.pending()
    for terms in ({"scope": "always"}, {"scope": "session", "rule": "Bash(cat *)"}):
        with pytest.raises(UsageError):
            office.desk.approve(entry.id, **terms)
    office.desk.approve(entry.id, scope="session")
    assert result.result().allowed
    tries = [("cat .env", "a"), ("cat .env ", "a"), ("cat .env", "b")]
    assert [office.outcome(command, session_id=id) for command, id in tries] == ["allowed", "expired", "expired"]
    assert office.events[1]["approver"] == "ada"


def test_a_new_grant_lifts_calls_that_are_queued_or_pending(office):
    session = office.session(session_id="a")
    first = office.start("make one", session)
    (entry,) = office.pending()
    queued, pending, unrelated = office.start("make two", session), office.start("make three"), office.start("ninja")
    office.pending(3)
    office.desk.approve(entry.id, scope="project", rule="Bash(make *)")
    assert [result.result(20).outcome for result in (first, queued, pending)] == ["allowed"] * 3
    assert [entry.call.command for entry in office.pending()] == ["ninja"]
    assert not unrelated.done()
    assert sorted(event["by"] for event in office.events) == ["policy", "policy", "user"]


def test_a_revoked_or_expired_grant_stops_at_once_in_a_live_session(office):
    live = office.session(inbox={"expires": 0.05})
    _, grant = office.answered("make", scope="project")
    assert office.outcome("make", live) == "allowed"
    office.desk.revoke(grant.id)
    assert office.outcome("make", live) == "expired"
    office.answered("make", scope="project", expires=0.3)
    time.sleep(0.3)
    assert office.outcome("make", live) == "expired"


def test_a_session_counts_only_the_scopes_that_it_offers(local):
    local.answered("make", scope="always")
    assert local.outcome("make", scopes=["session"]) == "expired"
    with pytest.raises(UsageError, match="`forever` is no scope"):
        local.session(scopes=["forever"])


EDITS = [
    ("make test", "Bash(make *)", None),
    ("timeout 5 make $TARGET", "Bash(make *)", None),
    ("mkdir out", "Bash(mkdir *)", None),
    ("make > log.txt", ["Bash(make)", "Edit(./*.txt)"], None),
    ("curl https://example.org", "Bash(curl *)", None),
    (f"deploy --token ghp_{'a1' * 18}", "Bash(deploy *)", None),
    ("make test", "Bash(make check)", "does not cover this call"),
    ("make $TARGET", "Bash(make test)", "does not cover this call"),
    ("CC=cc make", "Bash(make *)", "does not cover this call"),
    ("make test", ["Bash(make *)", "Bash(rm *)"], "`Bash(rm *)` does not cover"),
    ("make > log.txt", "Bash(make *)", "no rule covers write `log.txt`"),
    ("sed -i s/a/b/ notes.txt", "Bash(sed *)", "no rule covers write `notes.txt`"),
    ("make test", "Bash(make", "does not end with"),
    ("make test", [], "no rule covers run `make test`"),
    ("PASSWORD=hunter2; login $PASSWORD", "Bash(login hunter2)", "holds a secret"),
    ("deploy --token abc123", "Bash(deploy --token abc123)", "holds a secret"),
]


@pytest.mark.parametrize(("command", "rule", "problem"), EDITS)
@pytest.mark.parametrize("by", ["inbox", "function"])
def test_an_edited_rule_must_cover_the_call(local, by, command, rule, problem):
    if by == "function":
        answer = Approval("allow", scope="project", rule=rule)
        said = local.start(command, local.session(on_approval=lambda request: answer)).result().text
    else:
        local.start(command)
        try:
            said = str(local.desk.approve(local.pending()[0].id, scope="project", rule=rule))
        except GatepostError as error:
            said = str(error)
            assert local.pending(), "the request is still there to be answered"
    assert (problem or "") in said
    assert len(local.desk.grants()) == (problem is None)
    if problem is None:
        assert local.outcome(command) == "allowed"


def test_a_function_s_answer_can_last_beyond_its_session(local):
    answer = Approval("allow", scope="always", expires="1h", approver="bo")
    assert local.outcome("make", on_approval=lambda request: answer) == "allowed"
    assert [(g.rules, g.approver, round(g.expires - g.created)) for g in local.desk.grants()] == [
        (("Bash(make)",), "bo", 3600)
    ]
    assert local.outcome("make", on_approval=None) == "allowed"
    assert local.events[0]["approver"] == "bo"
    assert "Granted by bo" in local.events[1]["reason"]


@pytest.mark.parametrize("terms", [{"expires": "1h"}, {"rule": "Bash(make)"}, {"scope": "always", "expires": "soon"}])
def test_terms_that_would_not_take_effect_deny_the_call(local, terms):
    assert local.outcome("make", on_approval=lambda request: Approval("allow", **terms)) == "denied"


@pytest.mark.parametrize("command", ["make", "cat .env"])
def test_a_session_grant_from_a_function_expires_and_goes_with_a_handoff(workspace, monkeypatch, command):
    async def main():
        first = Gate(workspace).session(on_approval=lambda request: Approval("allow", scope="session", expires=600))
        await first.authorize("bash", {"command": command})
        second = Gate(workspace).session(resume=json.loads(json.dumps(await first.handoff())))
        assert (await second.authorize("bash", {"command": command})).allowed
        monkeypatch.setattr(time, "time", lambda now=time.time(): now + 601)  # noqa: B008
        assert not (await second.authorize("bash", {"command": command})).allowed

    asyncio.run(main())
    assert existing_store() is None


def test_an_agent_s_login_is_not_offered_scopes_that_it_could_not_save(fleet, postgres, monkeypatch):
    offered = []
    for url in (postgres.agent, postgres.approver):
        monkeypatch.setenv("GATEPOST_STORE", url)
        fleet.outcome("make", on_approval=lambda request: offered.append(request.scopes) or "deny")
    assert offered == [("once", "session"), ALL]
