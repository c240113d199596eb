"""The page, in Debian's Chromium."""

from playwright.sync_api import expect

from gatepost import policy

MARKUP = """echo '<img src=x onerror="document.title=1"><script>alert(1)</script>'"""


def test_a_request_appears_live_as_text_and_is_approved_under_the_approver_s_name(office, urls, serve, page):
    page.goto(serve(names=("ada", "bo"), store=urls.approver)[1]["bo"])
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert "token" not in page.url

    session = office.session(policy(allow=["Bash(echo *)"], default="ask"))
    result = office.start(f"{MARKUP} && make \u202eyolped\x1b[2K {'x' * 200}", session)
    expect(page.locator(".command")).to_have_text(f"{MARKUP} && make \\u202eyolped\\x1b[2K {'x' * 200}")
    assert page.locator("article img, article script").count() == 0
    assert "".join(page.locator("mark").all_inner_texts()).startswith("make \\u202eyolped")
    assert page.locator(".escape").all_inner_texts() == ["\\u202e", "\\x1b"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.get_by_label("Note for the agent").fill("<b>fine</b>")
    page.get_by_role("button", name="Approve").click()
    assert (result.result(20).outcome, result.result().note) == ("allowed", "<b>fine</b>")
    assert office.events[0]["approver"] == "bo"
    expect(page.locator("article")).to_have_count(0)
    expect(page.locator("#recent")).to_contain_text("by bo · “<b>fine</b>”")


def test_a_rule_is_edited_saved_and_revoked(local, serve, page):
    page.goto(serve()[1]["ada"])
    result = local.start("make test")
    page.locator("[name=scope]").select_option("project")
    rule = page.get_by_label("Rules to save")
    expect(rule).to_have_value("Bash(make test)")
    rule.fill("Bash(ninja *)")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".problem")).to_contain_text("does not cover this call")

    rule.fill("Bash(make *)")
    other = local.start("make check")
    expect(page.locator("article")).to_have_count(2)
    first = page.locator("article").first
    expect(first.get_by_label("Rules to save")).to_have_value("Bash(make *)")  # news does not undo an edit
    first.get_by_label("Expires").select_option("8h")
    first.get_by_role("button", name="Approve").click()
    assert [call.result(20).outcome for call in (result, other)] == ["allowed", "allowed"]
    expect(page.locator("#grants")).to_contain_text("for another 8 h")
    page.get_by_role("button", name="Revoke").click()
    expect(page.locator("#grants")).to_have_text("None yet.")
    assert local.outcome("make test") == "expired"


def test_an_edit_shows_its_diff_and_a_button_that_moved_is_held_back(local, serve, page):
    page.goto(serve()[1]["ada"])
    local.start("make\nmake install")
    (first,) = local.pending()
    expect(page.locator(".break")).to_have_count(1)
    edit = local.start({"path": "notes.txt", "old": "text", "new": "<i>prose</i>"}, tool="edit_file")
    expect(page.locator(".removed")).to_have_text("-# text")
    expect(page.locator(".added")).to_have_text("+# <i>prose</i>")
    deny = page.locator("article").last.get_by_role("button", name="Deny")
    expect(deny).to_be_enabled()
    page.evaluate("""() => { const list = document.getElementById("pending");
        new MutationObserver(() => { window.held = list.querySelector("button")?.disabled; })
            .observe(list, { childList: true }); }""")
    local.desk.deny(first.id)
    page.get_by_role("button", name="Clear answered").click()
    expect(page.locator("article")).to_have_count(1)
    assert page.evaluate("window.held") is True
    deny.click()
    assert edit.result(20).outcome == "denied"


def test_the_page_needs_a_token_and_gets_over_a_crash_of_the_server(local, serve, page):
    process, links = serve("--remember")
    address = links["ada"].partition("/?")[0]
    result = local.start("make")
    page.goto(address)
    expect(page.get_by_text("This page needs a token")).to_be_visible()
    page.goto(links["ada"])
    expect(page.locator("article")).to_have_count(1)
    page.reload()
    expect(page.locator("article")).to_have_count(1)

    process.kill()
    process.wait()
    expect(page.get_by_text("the inbox cannot be reached")).to_be_visible()
    serve("--remember", f"--port={address.rpartition(':')[2]}")
    expect(page.get_by_text("the inbox cannot be reached")).to_be_hidden()
    page.get_by_role("button", name="Approve").click()
    assert result.result(20).allowed


def test_an_answer_that_lost_a_race_is_reported_until_it_is_dismissed(local, serve, page):
    page.goto(serve(names=("bo",))[1]["bo"])
    local.start("make deploy")
    (entry,) = local.pending()
    page.route("**/deny", lambda route: (local.desk.approve(entry.id), route.continue_()))
    page.get_by_role("button", name="Deny").click()
    expect(page.locator(".outcome")).to_have_text("Approved by ada")
    local.start("ninja")
    expect(page.locator("article")).to_have_count(2)
    lost = f"Your “deny” did not count: the request `{entry.id}` was already approved by ada."
    expect(page.locator("#failures")).to_contain_text(lost)
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#failures")).to_be_empty()
