"""Which files a running tool may read, besides those that its call names."""

import pytest

from gatepost import AddRules, Allow, Approval, Tool, policy

FILES = ("notes.txt", "README.md", "src/app.py")
PEEK = Tool(
    name="peek", kind="readonly", reads="path", run=lambda _, context: [f for f in FILES if context.may_read(f)]
)


@pytest.mark.parametrize("terms", [{"scope": "session"}, {"scope": "session", "expires": "1h"}, {"scope": "project"}])
def test_a_grant_for_one_file_opens_no_other(bench, terms):
    session = bench.open(policy(default="ask"), tools=[PEEK], on_approval=lambda _: Approval("allow", **terms))
    bench.call(session, "peek", {"path": "notes.txt"})
    result = bench.call(session, "peek", {"path": "notes.txt"})
    assert (result.verdict.decision, result.output) == ("allow", ["notes.txt"])


@pytest.mark.parametrize("in_child", [False, True])
def test_a_deny_that_a_callback_adds_hides_files_from_that_same_call(bench, in_child):
    def hide(request):
        return Allow(updated_permissions=[AddRules("deny", ["Read(./src/util.py)"])])

    session = bench.open().child("helper", permission=hide) if in_child else bench.open(hide)
    assert bench.call(session, "grep", {"pattern": "text", "path": "src"}).output == "src/app.py:1:# text"
