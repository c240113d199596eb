"""The inbox as a team runs it: on PostgreSQL, behind nginx, with an OpenID provider and notifications, on loopback."""

import json
import queue
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect
from stores.fixtures import eventually
from support import require

from gatepost import policy
from gatepost.cli import main
from gatepost.policies.approvers import Person
from gatepost.stores.trail import SharedTrail
from gatepost.web import access, notifications

PROVIDER = Path(__file__).parents[2] / ".tools/node_modules/oidc-provider"
NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
SECRET = "ghp_" + "a1B2" * 9
TEAM = """
[[approvers]]
who = "ada@example.org"
may = "*"

[[approvers]]
who = "group:finance"
may = "refund"

[[rules]]
effect = "ask"
tool = "refund"
when = { amount = { gt = 1000 } }
quorum = 2
"""
# The `location` is the one in docs/team.md.
NGINX_CONF = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{outer} ssl;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        location / {{
            proxy_pass http://127.0.0.1:{inner};
            proxy_set_header Host $http_host;
        }}
    }}
}}
"""


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def running(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: listens(port), 60)
            yield
        finally:
            process.kill()


def fetch(url, body=None, context=None, **headers):
    try:
        response = urlopen(Request(url, None if body is None else json.dumps(body).encode(), headers), context=context)
    except HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


@pytest.fixture
def receiver():
    """A webhook that keeps what it is sent, and answers with its `status`."""
    state = SimpleNamespace(messages=queue.Queue(), status=200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            state.messages.put(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(state.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        state.url = f"json://127.0.0.1:{server.server_port}/hook-secret"
        yield state
        server.shutdown()


@pytest.fixture
def team(postgres, serve, receiver, top, monkeypatch):
    require(NGINX and shutil.which("openssl"), "nginx")
    require(shutil.which("node") and PROVIDER.exists(), "the npm package oidc-provider")
    outer, inner, issuer = free_ports(3)
    address, files = f"https://127.0.0.1:{outer}", ["-keyout", top / "key.pem", "-out", top / "cert.pem"]
    certificate = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=inbox -addext"
    subprocess.run(
        ["openssl", *certificate.split(), "subjectAltName=IP:127.0.0.1", *files], check=True, capture_output=True
    )
    (top / "nginx.conf").write_text(NGINX_CONF.format(outer=outer, inner=inner))
    (top / "team.toml").write_text(TEAM)
    monkeypatch.setenv("GATEPOST_OIDC_SECRET", "client-secret")
    monkeypatch.setenv("GATEPOST_NOTIFY", receiver.url)
    options = [f"--port={inner}", f"--url={address}", f"--policy={top}/team.toml", "--oidc-client=inbox"]
    process = serve(*options, f"--oidc-issuer=http://127.0.0.1:{issuer}", names=(), store=postgres.approver)[0]
    with (
        running(["node", Path(__file__).with_name("provider.mjs"), PROVIDER, str(issuer), f"{address}/"], issuer),
        running([NGINX, "-p", top, "-c", "nginx.conf", "-e", "stderr"], outer),
    ):
        assert process.stdout.readline() == f"Approvers sign in at {address}/\n"
        yield SimpleNamespace(address=address, tls=ssl.create_default_context(cafile=top / "cert.pem"))


def sign_in(page, link, account):
    page.goto(link)
    page.get_by_role("button", name="Sign in").click()
    page.locator("[name=account]").fill(account)
    page.keyboard.press("Enter")
    return page


def test_a_team_is_notified_signs_in_and_answers_within_its_authority(team, fleet, receiver, new_page, top):
    session = fleet.session(policy(default="ask"), context={"user": "bo@example.org"})
    result = fleet.start({"amount": 5000, "key": SECRET}, session, "refund")
    link = json.loads(receiver.messages.get(timeout=30))["message"].split()[-1]
    assert link == f"{team.address}/?request={fleet.pending()[0].id}"
    fleet.start("make")
    other = fleet.pending(2)[1].id

    kim = sign_in(new_page(ignore_https_errors=True), link, "kim")
    expect(kim.locator("#approver")).to_have_text("answering as kim@example.org")
    expect(kim.locator("#count")).to_have_text("1 of 2")
    assert kim.url == f"{team.address}/"
    kim.get_by_role("button", name="Approve").click()
    expect(kim.locator(".standing")).to_contain_text("so far kim@example.org")
    as_kim = {"context": team.tls, "Authorization": f"Bearer {kim.evaluate('sessionStorage.token')}"}
    for action in ("approve", "deny"):
        status, said = fetch(f"{team.address}/api/requests/{other}/{action}", {}, **as_kim)
        assert (status, said["error"]) == (403, "`kim@example.org` may not answer for run `make`")

    ada = sign_in(new_page(ignore_https_errors=True), link, "ada")
    ada.get_by_role("button", name="Approve").click()
    assert result.result(20).allowed
    (event,) = map(json.loads, SharedTrail(fleet.desk.store).lines())
    assert event["approvers"] == ["kim@example.org", "ada@example.org"]

    kim.get_by_role("button", name="Sign out").click()
    expect(kim.get_by_role("button", name="Sign in")).to_be_visible()
    assert fetch(f"{team.address}/api/state", **as_kim)[0] == 401
    (top / "team.toml").write_text("version = 1")
    expect(ada.locator("#error")).to_have_text("The policy names no approvers, so nobody can sign in.")
    expect(ada.locator("main")).to_be_hidden()


def test_nobody_else_gets_in(team, new_page):
    refusals = {
        "eve": "eve@example.org is not an approver.",
        "unverified": "The provider has not verified the address ada@example.org.",
        "nobody": "The provider did not sign you in: access_denied.",
    }
    page, sent = new_page(ignore_https_errors=True), []
    for account, refusal in refusals.items():
        sign_in(page, team.address, account)
        expect(page.locator("#error")).to_have_text(refusal)
        assert page.evaluate("sessionStorage.length + localStorage.length") == 0
        page.context.clear_cookies()  # The provider's own.

    # A code is of no use without the verifier that its own tab holds, and is good only once.
    page.route("**/sign-in/finish", lambda route: (sent.append(route.request.post_data_json), route.abort()))
    expect(sign_in(page, team.address, "ada").locator("#error")).to_contain_text("cannot be reached")
    finish = f"{team.address}/api/sign-in/finish"
    bodies = [sent[0] | {"verifier": "x" * 64}, sent[0] | {"code": "other"}, sent[0], sent[0]]
    assert [fetch(finish, body, team.tls)[0] for body in bodies] == [403, 403, 200, 403]
    page.goto(f"{team.address}/?code={sent[0]['code']}&state={sent[0]['state']}")
    expect(page.locator("#error")).to_have_text("This sign-in was not begun in this tab.")


def test_a_sign_in_lapses(monkeypatch):
    doors, ada = access.Access({}, []), Person("ada")
    kept = doors.sign_in(ada)
    monkeypatch.setattr(access, "SIGN_IN_LIFETIME", 0)
    assert [doors.signed_in(token) for token in (kept, doors.sign_in(ada), "")] == [ada, None, None]


def test_a_notification_holds_no_input_and_one_that_fails_is_logged_and_leaves_the_request_waiting(
    local, serve, receiver
):
    (closed,) = free_ports(1)
    urls = [f"--notify=json://127.0.0.1:{closed}/hook-secret", f"--notify={receiver.url}"]
    for number in range(notifications.MAX_AT_ONCE + 1):
        local.start(f"make {number}")
    local.pending(notifications.MAX_AT_ONCE + 1)
    process, links = serve(*urls, stderr=subprocess.PIPE)
    address, _, token = links["ada"].partition("/?token=")
    assert json.loads(receiver.messages.get(timeout=30))["message"] == f"6 new requests wait for approval.\n{address}/"
    assert "notification URL number 1 (JSON) was not told of 6 requests" in process.stderr.readline()

    receiver.status = 500
    result = local.start({"command": f"deploy plum --token {SECRET}"}, tool="<!channel> @all")
    message, id = receiver.messages.get(timeout=30), local.pending(7)[-1].id
    assert (
        json.loads(message)["message"]
        == f"The agent main asks to use channel   all in site old.\n{address}/?request={id}"
    )
    assert [word for word in ("plum", SECRET, token) if word in message] == []
    assert [process.stderr.readline() for _ in urls] == [
        f"notification URL number {number} (JSON) was not told of the request {id}, which still waits\n"
        for number in (1, 2)
    ]
    local.desk.approve(id)
    assert result.result(20).allowed
    assert receiver.messages.empty()


def test_the_health_check_needs_no_token_and_follows_the_store_and_the_policy(postgres, serve, top):
    (top / "team.toml").write_text("version = 1")
    health = serve(f"--policy={top}/team.toml", store=postgres.approver)[1]["ada"].partition("?")[0] + "healthz"
    assert fetch(health, Host="inbox.internal") == (200, {"status": "ok"})
    postgres.server.stop()
    try:
        assert fetch(health) == (503, {"status": "failing", "part": "store"})
    finally:
        postgres.server.start()
    (top / "team.toml").write_text("[")
    assert fetch(health) == (503, {"status": "failing", "part": "policy"})


@pytest.mark.parametrize(
    ("options", "named", "problem"),
    [
        ("--oidc-issuer=https://127.0.0.1:1", True, "go together"),
        ("--oidc-issuer=http://login.example.org --oidc-client=inbox", True, "is not an HTTPS address"),
        ("--oidc-issuer=https://127.0.0.1:1 --oidc-client=inbox", False, "sign-in needs a policy that names approvers"),
        ("--approver=eve", True, "`eve` is not an approver"),
        ("--notify=nosuch://hunter2", False, "notification URL number 1 is not one that Apprise knows"),
    ],
)
def test_mistakes_are_explained(top, capsys, options, named, problem):
    (top / "team.toml").write_text(TEAM if named else "version = 1")
    assert main(["serve", "--port=0", f"--policy={top}/team.toml", *options.split()]) == 2
    said = capsys.readouterr().err
    assert (problem in said, "hunter2" in said) == (True, False)
