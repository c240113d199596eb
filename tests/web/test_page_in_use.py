"""The page with several approvers, many requests, a server that goes away, and calls that are hard to read."""

import signal
from contextlib import ExitStack

import msgspec
from playwright.sync_api import expect

from gatepost.engine.grants import Grant
from gatepost.inbox.shown_request import ShownRequest
from gatepost.stores import open_store
from gatepost.stores.records import Summary
from gatepost.web import call_view, view


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_card_that_another_approver_answered_stays_in_place_and_takes_no_tap(local, serve, new_page):
    links = serve(names=("ada", "bo"))[1]
    first = local.start("make one")
    local.pending()
    local.start("make two")
    ada, bo = new_page(), new_page()
    for page, name in ((ada, "ada"), (bo, "bo")):
        page.goto(links[name])
        expect(page.locator("article")).to_have_count(2)
    buttons = bo.locator("[name=approve]")
    expect(buttons.first).to_be_enabled()
    aimed_at, next_button = middle(buttons.first), middle(buttons.last)

    ada.locator("[name=approve]").first.click()
    assert first.result(20).allowed
    expect(bo.locator(".outcome").first).to_have_text("Approved by ada")
    expect(ada.locator("article")).to_have_count(1)
    bo.wait_for_timeout(900)  # Longer than a button that has moved is held back.
    assert middle(buttons.last) == next_button
    bo.mouse.click(*aimed_at)
    bo.get_by_role("button", name="Clear answered").click()
    expect(bo.locator("article")).to_have_count(1)
    assert [entry.call.command for entry in local.desk.pending()] == ["make two"]


def test_a_double_click_revokes_one_grant(local, serve, page):
    for name in ("one", "two", "three"):
        open_store().add_grant(Grant(scope="always", rules=(f"Bash({name})",)))
    page.goto(serve()[1]["ada"])
    # The second click comes after the list has changed: as part of a double click, and then as a quick tap of its own.
    for left, second_click in ((2, 2), (1, 1)):
        button = page.get_by_role("button", name="Revoke").first
        expect(button).to_be_enabled()
        page.mouse.move(*middle(button))
        page.evaluate("""() => { const list = document.getElementById("grants");
            new MutationObserver(() => { window.held = list.querySelector("button").disabled; })
                .observe(list, { childList: true }); }""")
        page.mouse.down()
        page.mouse.up()
        expect(page.locator("#grants li")).to_have_count(left)
        assert page.evaluate("window.held") is True
        if second_click == 2:
            expect(button).to_be_enabled()
            page.mouse.down(click_count=2)
            page.mouse.up(click_count=2)
        page.wait_for_timeout(300)
        assert len(local.desk.grants()) == left


def test_every_request_is_reachable_and_can_be_filtered_and_those_of_dead_agents_stand_apart(serve, page):
    def file(number):
        agent, project = f"agent{number % 2}", f"/srv/{'shop' if number % 3 else 'billing'}"
        call = ShownRequest(
            tool="job",
            input={"name": f"Task-{number}!"},
            agent=agent,
            requester="ci",
            project=project,
            reason="",
            scopes=("once",),
        )
        summary = Summary(tool="job", text="", agent=agent, requester="ci", workspace=project)
        return open_store().request(msgspec.json.encode(call).decode(), summary, session="s", call_id="c")

    with ExitStack() as waiting:
        with file(1000) as dead:
            pass
        last = [waiting.enter_context(file(number)) for number in range(view.PAGE + 20)][-1]
        address = serve()[1]["ada"]
        page.goto(address)
        cards = page.locator("article")
        expect(cards).to_have_count(view.PAGE)
        assert page.locator(".project").all_inner_texts()[:2] == ["billing", "shop"]
        page.get_by_role("button", name="Show more (21 are not shown)").click()
        expect(page.locator("#pending article")).to_have_count(view.PAGE + 20)
        expect(page.locator("#gone article")).to_have_attribute("data-id", dead)
        expect(page.get_by_text("From agents that have stopped")).to_be_visible()

        page.get_by_label("Filter by agent").select_option("agent1 (ci)")
        expect(cards).to_have_count(60)
        page.get_by_label("Filter by project").select_option(label="billing")
        expect(cards).to_have_count(20)
        page.get_by_label("Filter by text").fill("task-117! JOB")
        expect(page.locator("dd")).to_have_text(["Task-117!"])
        expect(page.locator("#count")).to_have_text("1 of 121")
        page.get_by_role("button", name="Show all").click()
        expect(cards).to_have_count(view.PAGE)

        link = f"{address.partition('?')[0]}?request={last}"
        page.goto(link)
        expect(cards).to_have_attribute("data-id", last)
        page.get_by_role("button", name="Deny").click()
        expect(page.get_by_text(f"The request {last} was already denied by ada.")).to_be_visible()


def test_the_page_says_when_it_is_out_of_touch_and_when_its_link_has_expired(local, serve, page):
    process, links = serve()
    local.start("make")
    page.goto(links["ada"])
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_be_enabled()
    process.send_signal(signal.SIGSTOP)
    expect(page.locator("#error")).to_contain_text("This page is out of touch, as the inbox does not answer")
    expect(approve).to_be_disabled()
    process.send_signal(signal.SIGCONT)
    expect(approve).to_be_enabled()
    expect(page.locator("#error")).to_be_hidden()

    process.kill()
    process.wait()
    serve(f"--port={links['ada'].partition('/?')[0].rpartition(':')[2]}")
    expect(page.locator("#error")).to_contain_text("This link has expired. gatepost serve prints new links")
    expect(approve).to_be_hidden()


def test_each_tab_keeps_its_approver(local, serve, new_page):
    links = serve(names=("ada", "bo"))[1]
    tabs = {"ada": (first := new_page()), "bo": new_page(beside=first)}
    for name, tab in tabs.items():
        tab.goto(links[name])
        expect(tab.locator("#approver")).to_have_text(f"answering as {name}")
    for name, tab in tabs.items():
        tab.reload()
        result = local.start("make")
        tab.locator("article:not(.ended) [name=approve]").click()
        assert result.result(20).allowed
        assert local.events[-1]["approver"] == name


def test_a_note_from_the_page_is_printed_by_the_waiting_command_before_it_runs(local, serve, page):
    process = local.spawn("run", "--inbox", "echo ran >&2")
    page.goto(serve()[1]["ada"])
    page.get_by_label("Note for the agent").fill("Use staging.\u202e")
    page.get_by_role("button", name="Approve").click()
    printed = process.communicate(timeout=60)[1].splitlines()
    assert printed[1:] == ["gatepost: Note from the approver: Use staging.\\u202e", "ran"]


def test_a_tool_s_input_and_a_long_diff_are_readable_on_a_phone(local, serve, page):
    page.goto(serve()[1]["ada"])
    order = {
        "customer": {"name": "Kim", "vip": True},
        "items": [{"sku": "A-1", "count": 2}, "2"],
        "a.b": "",
        "tags": [],
    }
    local.start(order, local.session(context={"user": "kim"}), "refund")
    expect(page.locator("article")).to_have_count(1)
    rows = zip(page.locator(".call dt").all_inner_texts(), page.locator(".call dd").all_inner_texts(), strict=True)
    assert dict(rows) == {
        '"a.b"': '""',
        "customer.name": "Kim",
        "customer.vip": "true",
        "items[0].count": "2",
        "items[0].sku": "A-1",
        "items[1]": '"2"',
        "tags": "[]",
    }
    expect(page.locator(".context dd")).to_have_text("kim")

    lines = [f"        total_{number} = compute(order, rate=RATE_{number}, {'x' * 70})\n" for number in range(150)]
    (local.workspace / "notes.txt").write_text("".join(lines))
    changed = [line.replace("rate=", "tax=") if number % 10 == 5 else line for number, line in enumerate(lines)]
    local.start({"path": "notes.txt", "content": "".join(changed)}, tool="write_file")
    expect(page.locator(".diff p")).to_have_text("notes.txt15 added, 15 removed")
    assert page.locator(".added").first.get_attribute("data-number") == "6"
    assert [page.locator(f".{kind} mark").first.inner_text() for kind in ("removed", "added")] == ["rate", "tax"]
    page.get_by_role("button", name="Show the other 95 lines (11 added, 11 removed)").click()
    expect(page.locator(".added")).to_have_count(15)
    assert page.locator(".added").last.get_attribute("data-number") == "146"
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_field_with_very_many_values_is_shown_whole_as_json():
    call = ShownRequest(tool="job", input={"ids": list(range(call_view.MAX_ROWS + 1))}, reason="")
    ((name, [(text, _, _)]),) = call_view.shown_call(call)["fields"]
    assert (name, msgspec.json.decode(text)) == ("ids", call.input["ids"])


def test_a_card_offers_only_what_its_approver_may_do_and_follows_a_quorum(local, serve, new_page, top):
    (top / "team.toml").write_text("""
        approvers = [{ who = "ada", may = "*" }, { who = "jo", may = "Bash(make *)", scopes = "session" }]
        rules = [{ effect = "ask", match = "Bash(make deploy)", quorum = 2 }]
    """)
    links = serve(f"--policy={top}/team.toml", names=("ada", "jo"))[1]
    open_store().add_grant(Grant(scope="always", rules=("Bash(cargo *)",)))
    results = {command: local.start(command) for command in ("make deploy", "make test", "ninja")}
    ada, jo = new_page(), new_page()
    ada.goto(links["ada"])
    jo.goto(links["jo"])
    deploy, test, ninja = (jo.locator("article", has=jo.locator(".command", has_text=text)) for text in results)
    expect(test.locator("[name=scope] option")).to_have_text(["once", "for this session"])
    expect(ninja.locator(".standing")).to_have_text("jo may not answer for run ninja.")
    expect(test.get_by_role("button", name="Deny")).to_be_enabled()
    assert ninja.locator("button:enabled").count() == jo.get_by_role("button", name="Revoke").count() == 0

    deploy.get_by_role("button", name="Approve").click()
    expect(deploy.locator(".standing")).to_contain_text("It needs 2 approvers (so far jo). jo has already approved")
    ada.locator("article", has_text="so far jo").get_by_role("button", name="Approve").click()
    assert results["make deploy"].result(20).allowed
    expect(deploy.locator(".outcome")).to_have_text("Approved by jo, ada")
