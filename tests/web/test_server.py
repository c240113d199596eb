"""Who the server answers."""

import json
import signal
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from gatepost.cli import main
from gatepost.errors import UsageError
from gatepost.web.access import Access, issue_tokens


def send(link, path, body=None, **headers):
    parts = urlsplit(link)
    headers = {"Authorization": f"Bearer {parts.query.partition('=')[2]}", **headers}
    connection = HTTPConnection("127.0.0.1", parts.port, timeout=30)
    try:
        named = {name.replace("_", "-"): value for name, value in headers.items() if value is not None}
        connection.request("GET" if body is None else "POST", path, body, named)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers
    finally:
        connection.close()


def test_only_a_token_holder_at_the_inbox_s_own_address_can_look_or_answer(local, serve, top):
    process, links = serve()
    link = links["ada"]
    port, token = urlsplit(link).port, link.partition("=")[2]
    assert link.startswith("http://127.0.0.1:")
    result = local.start("make plum")
    approve = f"/api/requests/{local.pending()[0].id}/approve"
    refused = [
        (401, {"Authorization": None}),
        (401, {"Authorization": "Bearer "}),
        (401, {"Authorization": "Bearer wröng"}),
        (401, {"Authorization": None, "Cookie": f"token={token}"}),
        (421, {"Host": f"other.example:{port}"}),
        (421, {"Host": f"127.0.0.1.other.example:{port}"}),
        (403, {"Origin": "https://other.example"}),
        (403, {"Origin": f"http://127.0.0.1:{port + 1}"}),
        (403, {"Origin": "null"}),
        (403, {"Sec_Fetch_Site": "same-site"}),
    ]
    for status, headers in refused:
        for path, body in (("/api/state", None), (approve, "{}")):
            said = send(link, path, body, **headers)
            assert (said[0], "plum" in said[1]) == (status, False), headers
            assert said[2]["Cache-Control"] == "no-store"
    for status, body in (
        (400, "{"),
        (400, '{"approver": "bo"}'),
        (400, b'{"note": "\xff"}'),
        (409, '{"expires": "1h"}'),
    ):
        assert send(link, approve, body)[0] == status
    assert send(link, approve, "", Content_Length="9999999")[0] == 413
    assert [send(link, path)[0] for path in ("/", f"/?token={token}", approve)] == [401, 200, 405]
    assert not result.done()
    assert not [path for path in top.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]

    _, text, headers = send(link, "/api/state", Host=f"localhost:{port}")
    assert json.loads(text)["total"] == 1
    assert "default-src 'none'; script-src 'self'" in headers["Content-Security-Policy"]
    assert [send(link, approve, "{}")[0] for _ in range(2)] == [200, 409]
    assert result.result(20).allowed
    process.send_signal(signal.SIGINT)
    assert process.wait(10) == 130


def test_behind_a_proxy_its_public_address_is_accepted(serve):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    link = serve("--url=https://Inbox.example.org:443/", f"--port={port}")[1]["ada"]
    assert link.startswith("https://inbox.example.org/?token=")
    direct = link.replace("https://inbox.example.org", f"http://127.0.0.1:{port}")
    assert send(direct, "/api/state", Host="inbox.example.org", Origin="https://inbox.example.org")[0] == 200


def test_tokens_are_new_each_time_unless_remembered_and_go_with_their_name(top):
    def works(tokens, names, remember):
        access = Access(issue_tokens(names, remember=remember)[0], [])
        return [access.approver(token) for token in tokens.values()]

    _, tokens = issue_tokens(["ada", "bo"], remember=True)
    assert tokens["ada"] not in (top / "state/approvers.json").read_text()
    assert works(tokens, ["ada", "bo"], False) == [None, None]
    assert works(tokens, ["ada"], True) == ["ada", None]
    assert works(tokens, ["ada", "bo"], True) == ["ada", None]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"v": 2, "approvers": {}}', "is from a newer release of gatepost: it has version 2"),
        ('\ufeff{"approvers": [{"name": "ada"}],\r\n"v": 3}', "is from a newer release of gatepost: it has version 3"),
        ('{"v": 1, "approvers": []}', "is damaged"),
        ('{"v": 0, "approvers": {}}', "is damaged"),
    ],
)
def test_remembered_tokens_that_cannot_be_read_are_explained_and_left_alone(top, text, problem):
    (top / "state").mkdir()
    (file := top / "state/approvers.json").write_bytes(text.encode())
    with pytest.raises(UsageError, match=problem):
        issue_tokens(["ada"], remember=True)
    assert file.read_bytes() == text.encode()


def test_a_version_1_list_of_approvers_still_works(top):
    (top / "state").mkdir()
    digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    (top / "state/approvers.json").write_text(f'{{"v": 1, "approvers": {{"ada": "{digest}"}}}}')
    assert Access(issue_tokens(["ada"], remember=True)[0], []).approver("abc") == "ada"


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--port", "99999"], "cannot listen"),
        (["--url", "https://example.org/inbox"], "is not an address"),
        (["--port", "0", "--approver", "a\nb"], "is no name"),
    ],
)
def test_mistakes_are_explained(options, problem, capsys):
    assert main(["serve", *options]) == 2
    assert problem in capsys.readouterr().err
