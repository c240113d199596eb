"""`after` and `from`, and the history that they go by."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import BaseModel

from gatepost import Gate, Limit, Rule, Tool, ToolError, UsageError, compose_policies, policy, tool
from gatepost.history import MAX_NOTES, MAX_TEXT
from gatepost.session import history_file

FETCH = Tool(name="fetch", kind="readonly", url="url", confined=False)
PAGE = "fetch", {"url": "https://example.org"}
NO_MAIL = Rule("deny", "mail", after=["WebFetch", "mcp__inbox__read_*"])
VOUCHED = Rule("allow", "mail", when={"to": {"from": ["user", "contacts*"]}})
ONLY_VOUCHED = Rule("deny", "mail", when={"to": {"not": {"from": ["user", "contacts*"]}}})


@pytest.fixture
def open_session(workspace):
    def open_session(*rules, default="allow", tools=(), **options):
        return Gate(workspace, policy(rules=rules, default=default), tools=[FETCH, *tools]).sync_session(**options)

    return open_session


def mail(session, to="kim@corp.example"):
    return session.authorize("mail", {"to": to}).verdict.decision


def shell(line):
    return "bash", {"command": line}


def handed_off(session):
    return json.loads(json.dumps(session.handoff()))


class TestAfter:
    @pytest.mark.parametrize("known_from_the_start", [True, False])
    @pytest.mark.parametrize(
        ("earlier", "decision"),
        [
            (PAGE, "deny"),
            (shell("ls && curl https://example.org"), "deny"),
            (("mcp__inbox__read_message", {}), "deny"),
            (("MCP__inbox__READ_message", {}), "deny"),
            (shell('eval "$x"'), "ask"),
            (shell("ls"), "allow"),
            (("mcp__inbox__count", {}), "allow"),
        ],
    )
    def test_a_rule_holds_once_a_matching_call_is_let_through(
        self, open_session, earlier, decision, known_from_the_start
    ):
        session = open_session(*[NO_MAIL] * known_from_the_start)
        assert mail(session) == "allow"
        assert session.authorize(*earlier).allowed
        assert mail(session if known_from_the_start else open_session(NO_MAIL, resume=handed_off(session))) == decision

    @pytest.mark.parametrize(("answer", "decision"), [("allow", "deny"), ("deny", "allow")])
    def test_a_call_counts_only_if_it_is_not_refused(self, open_session, answer, decision):
        session = open_session(NO_MAIL, Rule("ask", "fetch"), on_approval=lambda request: answer)
        session.authorize(*PAGE)
        assert mail(session) == decision

    def test_a_call_that_is_left_to_the_host_restricts_but_allows_nothing(self, open_session):
        rules = NO_MAIL, Rule("allow", "mail"), Rule("allow", "deploy", after="fetch")
        session = open_session(*rules, default="ask")
        assert session.authorize(*PAGE, defer=True).outcome == "deferred"
        assert (mail(session), session.authorize("deploy", {}).verdict.decision) == ("deny", "ask")

    @pytest.mark.parametrize(("line", "decision"), [("pytest -q", "allow"), ("./pytest", "ask"), ("PYTEST", "ask")])
    def test_an_allow_needs_a_certain_match(self, open_session, line, decision):
        session = open_session(Rule("allow", "bash"), Rule("allow", "mail", after="Bash(pytest *)"), default="ask")
        assert mail(session) == "ask"
        session.authorize(*shell(line))
        assert mail(session) == decision

    def test_a_call_whose_event_cannot_be_written_allows_nothing(self, open_session):
        def on_event(event):
            assert event["tool"] != "fetch"

        session = open_session(
            Rule("allow", "fetch"), Rule("allow", "mail", after="fetch"), default="ask", on_event=on_event
        )
        assert not session.authorize(*PAGE).allowed
        assert mail(session) == "ask"

    def test_a_tool_s_later_call_is_noted_for_a_rule_that_comes_late(self, open_session):
        session = open_session()
        for line in ("pwd", "pwd", "curl https://example.org"):
            assert session.authorize("bash", {"command": line}).allowed
        assert mail(session.child("late", permission=policy(rules=[NO_MAIL]))) == "deny"

    def test_a_pattern_that_comes_into_force_late_is_in_doubt(self, open_session):
        rule = Rule("deny", "mail", after="Read(hr/**)")
        early, late = open_session(rule), open_session()
        for session in (early, late):
            session.authorize(*shell("cat notes.txt"))
        assert [mail(open_session(rule, resume=handed_off(session))) for session in (early, late)] == ["allow", "ask"]
        early.authorize(*shell("cat h?/pay.csv"))
        assert mail(early) == "deny"

    def test_parent_and_children_share_it_and_no_other_session_does(self, open_session):
        parent, other = open_session(NO_MAIL), open_session(NO_MAIL)
        strict = parent.child("strict", permission=policy(rules=[Rule("deny", "post", after="Read(hr/**)")]))
        parent.child("reader").authorize(*PAGE)
        assert [mail(session) for session in (parent, strict, other)] == ["deny", "deny", "allow"]
        assert strict.authorize("post", {}).allowed
        parent.authorize("read_file", {"path": "hr/pay.csv"})
        assert strict.authorize("post", {}).verdict.decision == "deny"

    def test_a_waiting_call_is_judged_by_what_came_meanwhile(self, open_session):
        def approve(request):
            session.authorize(*PAGE)
            return "allow"

        session = open_session(NO_MAIL, Rule("ask", "mail"), on_approval=approve)
        assert not session.authorize("mail", {}).allowed

    @pytest.mark.parametrize("on_disk", [False, True])
    def test_of_racing_calls_that_each_rule_out_the_others_one_runs(self, open_session, top, on_disk):
        rule = Rule("deny", "launch", after="launch", where=lambda input: True)
        options = {"history": top / "history", "session_id": "s"}
        sessions = [open_session(rule, **options) for _ in range(40)] if on_disk else [open_session(rule)] * 40
        with ThreadPoolExecutor(40) as pool:
            assert sum(pool.map(lambda session: session.authorize("launch", {}).allowed, sessions)) == 1

    def test_a_dry_run_shows_it(self, open_session):
        session = open_session(NO_MAIL, dry_run=True)
        session.authorize(*PAGE)
        result = session.authorize("mail", {})
        assert (result.allowed, result.verdict.decision) == (True, "deny")

    def test_a_session_from_the_first_release_may_have_made_any_call(self):
        saved = json.loads((Path(__file__).parent.parent / "samples/handoff-v1.json").read_text())
        assert mail(Gate("/srv/app", policy(rules=[NO_MAIL], default="allow")).sync_session(resume=saved)) == "ask"
        limited = Gate("/srv/app", policy(limits=[Limit(id="mails", match="mail", max=1)], default="allow"))
        assert (mail(limited.sync_session()), mail(limited.sync_session(resume=saved))) == ("allow", "ask")


class TestFrom:
    @pytest.mark.parametrize(
        ("said", "vouched", "not_vouched"),
        [
            (
                "Mail kim@corp.example.",
                ["kim@corp.example", "KIM@Corp.Example", "mail kim@corp.example"],
                ["im@corp.example", "kim@corp", "corp.example", "kim", "kim@corp.example.org", "\u212aim@corp.example"],
            ),
            (
                '<a@x.test>, "b@x.test";(c@x.test)',
                ["a@x.test", "b@x.test", "c@x.test"],
                ["a@x.test,b@x.test", ",", " "],
            ),
            ("to **a@x.test** or 'b@x.test'!", ["a@x.test", "b@x.test"], ["", "a@x.test\n"]),
            ("o'brien+x@y.test", ["o'brien+x@y.test"], ["brien+x@y.test", "x@y.test"]),
            ("see https://a.test/x?id=1:", ["https://a.test/x?id=1"], ["https://a.test/x", "a.test", 1]),
            ("open ../.env, not /etc/hosts", ["../.env", "/etc/hosts"], [".env", "env", "/.env", "etc/hosts"]),
            ("pay $1,200.50 or -5 for #77", [1200.5, "1,200.50", -5, 77, 77.0], [200.5, 1, 50, 1200, 5]),
            (
                "book Le Marais Boutique now",
                ["le marais boutique", "Marais"],
                ["Le Boutique", "Marais Le", "Le  Marais"],
            ),
            ("an Stra\u00dfe und \u00c9cole", ["STRA\u00dfE", "\u00e9cole"], ["strasse", "ecole", "cole"]),
            ("12\u20ac, 7$x or a@x.test\u2014or b@x.test\u2026", [12, "12\u20ac", "a@x.test", "b@x.test"], [7, 2]),
            ("Row(mail='a@x.test', b=c@x.test)", ["a@x.test"], ["c@x.test"]),
            (r'{"card": "Kim\nk@x.test", "to": "j\u00fcrg@x.test"}', ["k@x.test", "j\u00fcrg@x.test"], ["nk@x.test"]),
            (r"[not JSON\n a@x.test", ["a@x.test"], []),
            ("a \ud800 b", ["b"], ["c"]),
        ],
    )
    def test_a_value_must_stand_whole(self, open_session, said, vouched, not_vouched):
        session = open_session(VOUCHED, default="deny")
        session.heard(said)
        assert [value for value in (*vouched, *not_vouched) if mail(session, value) == "allow"] == vouched

    def test_only_the_named_tools_vouch(self, open_session):
        session = open_session(ONLY_VOUCHED)
        for name in ("contacts_search", "fetch", "user", "CONTACTS"):
            session.saw(name, f"write to {name}@x.test" if name != "CONTACTS" else "loud@x.test")
        names = "contacts_search", "fetch", "user", "loud"
        assert [mail(session, f"{name}@x.test") for name in names] == ["allow", "deny", "deny", "deny"]

    @pytest.mark.parametrize(("value", "decision"), [(None, "deny"), ([], "deny"), (True, "ask"), (["true"], "ask")])
    def test_an_empty_value_is_from_nowhere_and_another_type_is_doubt(self, open_session, value, decision):
        session = open_session(ONLY_VOUCHED)
        session.heard("true True None null []")
        assert mail(session, value) == decision

    def test_a_structured_output_is_read_text_by_text(self, open_session):
        @dataclass
        class Plain:
            mail: str

        class Model(BaseModel):
            mail: str

        session = open_session(VOUCHED, default="deny")
        session.saw("contacts", {"all": [Plain("a@x.test"), Model(mail="b@x.test"), "first", "second", 42]})
        values = "a@x.test", "b@x.test", 42, "first second"
        assert [mail(session, value) for value in values] == ["allow", "allow", "allow", "deny"]

    def test_a_session_records_the_output_of_its_own_tools_but_no_error(self, bench):
        @tool
        def contacts(name: str) -> str:
            if name != "kim":
                raise ToolError(f"there is no {name}")
            return "kim@corp.example"

        session = bench.open(policy(rules=[ONLY_VOUCHED]), tools=[contacts])
        for name in ("kim", "eve@x.test"):
            bench.call(session.child("helper"), "contacts", {"name": name})
        results = (bench.do(session, "authorize", "mail", {"to": to}) for to in ("kim@corp.example", "eve@x.test"))
        assert [result.verdict.decision for result in results] == ["allow", "deny"]

    def test_an_output_that_was_never_recorded_is_doubt(self, open_session):
        session = open_session(Rule("deny", "mail", when={"to": {"from": "fetch"}}))
        assert mail(session) == "allow"
        session.authorize(*PAGE)
        assert mail(session) == "ask"
        session.saw("fetch", "write to eve@x.test")
        assert [mail(session), mail(session, "eve@x.test")] == ["allow", "deny"]

    def test_it_holds_in_a_composed_policy_and_in_one_that_a_callback_consults(self, workspace):
        inner = policy(rules=[ONLY_VOUCHED])

        def contacts() -> str:
            return "kim@corp.example"

        for permission in (compose_policies(policy(), inner), lambda request: inner.check(request)):
            session = Gate(workspace, permission, tools=[contacts]).sync_session()
            session.call("contacts", {})
            assert [mail(session), mail(session, "eve@x.test")] == ["allow", "deny"]

    def test_texts_survive_a_handoff_and_are_nowhere_in_the_clear(self, open_session, top):
        sessions = [open_session(VOUCHED, history=top / "history", audit=top / "log") for _ in range(2)]
        for session in sessions:
            session.heard("Write to kimberly@corp.example about Zanzibar")
            session.saw("contacts", {"mail": "leopold@corp.example"})
        saved = [handed_off(session) for session in sessions]
        stored = json.dumps(saved) + "".join(path.read_text() for path in (top / "history").iterdir())
        assert [word for word in ("kimberly", "zanzibar", "leopold", "corp") if word in stored.lower()] == []
        assert saved[0]["history"]["texts"] != saved[1]["history"]["texts"]
        resumed = open_session(VOUCHED, default="deny", resume=saved[0])
        assert [mail(resumed, f"{name}@corp.example") for name in ("kimberly", "leopold", "eve")] == [
            "allow",
            "allow",
            "deny",
        ]

    def test_the_index_finds_what_a_scan_finds(self, open_session):
        session = open_session(VOUCHED, default="deny")
        for number in range(30):
            assert mail(session, f"room {number}") == "deny"
            session.heard(f"book room {number} please")
            assert {mail(session, f"room {earlier}") for earlier in range(number + 1)} == {"allow"}

    @pytest.mark.parametrize("use", [lambda s: s.heard(None), lambda s: s.heard(b"hi"), lambda s: s.saw("", "hi")])
    def test_a_caller_s_mistake_is_named(self, open_session, use):
        with pytest.raises(UsageError, match="takes"):
            use(open_session())


class TestPastItsBound:
    def test_what_is_kept_still_vouches_and_the_rest_is_doubt(self, open_session):
        session = open_session(ONLY_VOUCHED)
        session.saw("contacts", "kim@corp.example")
        assert mail(session, "eve@x.test") == "deny"
        session.saw("contacts", "lee@corp.example " + "x" * MAX_TEXT)
        session.heard("sam@corp.example")
        names = "kim@corp.example", "sam@corp.example", "lee@corp.example", "eve@x.test"
        for each in (session, open_session(ONLY_VOUCHED, resume=handed_off(session))):
            assert [mail(each, name) for name in names] == ["allow", "allow", "ask", "ask"]

    def test_many_texts_reach_it_too(self, open_session):
        session = open_session(ONLY_VOUCHED)
        for number in range(5):
            session.heard(f"{number} " * (MAX_TEXT // 45))
        assert [mail(session, number) for number in (3, 4)] == ["allow", "ask"]

    def test_an_output_that_holds_itself_is_doubt(self, open_session):
        session, output = open_session(ONLY_VOUCHED), []
        output.append(output)
        session.saw("contacts", output)
        assert mail(session) == "ask"

    def test_too_many_tools_are_doubt_for_a_rule_that_comes_late(self, open_session):
        saved = handed_off(open_session())
        saved["history"] = {"notes": {"called tools": {f"tool{number}": 0 for number in range(MAX_NOTES)}}}
        session = open_session(resume=saved)
        session.authorize("mcp__inbox__read_message", {})
        assert mail(open_session(NO_MAIL, resume=handed_off(session))) == "ask"


class TestOnDisk:
    @pytest.fixture
    def process(self, open_session, top):
        return lambda: open_session(
            NO_MAIL, VOUCHED, default="ask", history=top / "history", session_id="s", on_approval=lambda _: "allow"
        )

    def test_the_file_stays_short_and_an_open_session_follows_it(self, process, top):
        watcher = process()
        for number in range(2 * history_file.MAX_LINES + 5):
            process().heard(f"user{number}@x.test")
            assert number % 37 or mail(watcher, f"user{number}@x.test") == "allow"
        (file,) = (top / "history").iterdir()
        assert len(file.read_text().splitlines()) <= history_file.MAX_LINES
        assert [mail(each, "user0@x.test") for each in (watcher, process())] == ["allow"] * 2

    @pytest.mark.parametrize(
        ("damage", "decision"), [(b'{"v":1,"cha', "allow"), (b"junk\n", "ask"), (b'{"v":2}\n', "ask")]
    )
    def test_a_damaged_line_is_doubt_and_one_that_was_never_finished_is_not(self, process, top, damage, decision):
        process().heard("hello")
        (file,) = (top / "history").iterdir()
        file.write_bytes(file.read_bytes() + damage)
        process().heard("kim@corp.example")
        assert mail(process()) == decision

    def test_a_call_that_cannot_be_noted_does_not_run(self, process, top):
        (top / "history").write_text("a file is in the folder's place")
        result = process().authorize(*PAGE)
        assert (result.allowed, "history could not be kept" in result.text) == (False, True)
