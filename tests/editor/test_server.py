"""The server's access checks and limits, and the command that starts it."""

import http.client
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dagwright.cli.app import main
from dagwright.editor.core.session import MAX_REQUEST_BYTES, MAX_UPLOAD_BYTES

SAVE_REQUEST = json.dumps({"type": "save_diagram", "text": "dag { a }", "expected_version": ""})


def send_request(port, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    http_headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("GET" if body is None else "POST", path, body, http_headers)
    with connection.getresponse() as response:
        response.text = response.read().decode()
    connection.close()
    return response


def test_requests_need_valid_token_host_and_origin(start_server):
    server = start_server("new.dag")
    port, request_path = server.port, f"/{server.token}/request"
    for path in ("/", "/?token=wrong", "/?token=%C3%A9", "/app.js", "/wrong/app.js"):
        response = send_request(port, path)
        assert (response.status, server.token in response.text) == (403, False)
    rejected = [
        send_request(port, "/request", SAVE_REQUEST),
        send_request(port, request_path, SAVE_REQUEST, Host=f"elsewhere.test:{port}"),
        send_request(port, request_path, SAVE_REQUEST, Origin="http://elsewhere.test"),
        send_request(port, request_path, SAVE_REQUEST, Origin=f"http://127.0.0.1:{port + 1}"),
        send_request(port, request_path, SAVE_REQUEST, Origin="null"),
    ]
    assert {response.status for response in rejected} == {403}
    assert not Path("new.dag").exists()
    assert send_request(port, request_path, SAVE_REQUEST, Origin=f"http://127.0.0.1:{port}").status == 200
    assert Path("new.dag").read_text() == "dag { a }"
    page = send_request(port, f"/?token={server.token}", Host=f"localhost:{port}")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert server._socket.getsockname()[0] == "127.0.0.1"


def test_no_other_file_is_served_or_written(start_server, examples):
    server, original_files = start_server("new.dag"), set(examples.iterdir())
    for name in ("nhefs.csv", "../session.py", "..%2Fsession.py"):
        assert send_request(server.port, f"/{server.token}/{name}").status == 404
    reply = send_request(server.port, f"/{server.token}/upload?name=../nhefs.csv", "a,b\n1,2\n3,4\n")
    assert json.loads(reply.text)["data"]["columns"] == ["a", "b"]
    assert set(examples.iterdir()) == original_files
    assert Path("nhefs.csv").stat().st_size > 1000


def test_oversized_and_malformed_requests_are_rejected(start_server):
    server = start_server("new.dag")
    port, request_path, upload_path = server.port, f"/{server.token}/request", f"/{server.token}/upload"
    assert send_request(port, request_path, "", Content_Length=str(MAX_REQUEST_BYTES + 1)).status == 413
    assert send_request(port, upload_path, "", Content_Length=str(MAX_UPLOAD_BYTES + 1)).status == 413
    assert send_request(port, request_path, iter([b" " * (MAX_REQUEST_BYTES + 1)])).status == 413
    assert send_request(port, request_path, "{").status == 400
    for body in ("[]", '{"type": "nothing"}', '{"type": "edit_diagram", "doc": 3}'):
        assert "error" in json.loads(send_request(port, request_path, body).text)


def test_command_prints_url_and_exits_cleanly_on_sigint(examples):
    command = [sys.executable, "-m", "dagwright", "edit", "new.dag", "kidney-stones.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--no-browser", "--port", "0"], **pipes) as process:
        try:
            port, token = re.search(r":(\d+)/\?token=(\S+)", process.stdout.readline()).groups()
            reply = json.loads(send_request(int(port), f"/{token}/request", '{"type": "read_files"}').text)
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (0, "")
    assert reply["disk"]["text"] == "dag {\n  patients\n  size\n  success\n  surgery\n}\n"
    assert not Path("new.dag").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["nhefs.csv"], "name a diagram file first"),
        (["nowhere/new.dag"], "no directory nowhere"),
        (["new.dag", "nhef.csv"], "Did you mean 'nhefs.csv'"),
        (["new.dag", "--port", "70000"], "Cannot use port 70000"),
        (["new.dag", "--sheet", "one"], "Name a data file too"),
    ],
)
def test_invalid_arguments_are_reported(examples, capsys, arguments, expected_message):
    assert main(["edit", *arguments, "--no-browser"]) == 2
    assert expected_message in capsys.readouterr().err


def test_port_in_use_is_an_error_only_if_explicit(start_server, capsys):
    first = start_server("new.dag", port=None)
    assert main(["edit", "new.dag", "--no-browser", "--port", str(first.port)]) == 2
    assert "in use" in capsys.readouterr().err
    assert start_server("new.dag", port=None).port != first.port
