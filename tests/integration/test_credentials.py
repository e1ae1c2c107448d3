"""A credential goes only to the server that it is for."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process
from tests.rig.processes import rigscope
from tests.rig.runs import a_run, save


@pytest.fixture
def listen(monkeypatch):
    """Starts servers that want a password, and note the one that they are given."""
    monkeypatch.setenv("RIGSCOPE_TOKEN", "for-the-push-address")
    monkeypatch.setenv("OTHER_TOKEN", "for-the-others")

    def start():
        heard = set()

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                heard.add(self.headers.get("Authorization", "").removeprefix("Bearer "))
                self.send_response(401)
                self.end_headers()
                self.wfile.write(json.dumps({"error": "No."}).encode())

            do_GET = do_PUT = answer  # noqa: N815

            def log_message(self, *_):
                pass

        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", heard

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize(
    "command",
    [
        "compare --history",
        "compare --fleet",
        "report --output OUT.html",
        "export --output OUT.csv --from",
        "recommend --from",
        "runs --from",
        "runs prune --before 2026-01-01 --from",
        "push",
        "baseline --no-push --telemetry-from",
    ],
)
def test_a_source_gets_only_the_token_that_is_named_for_it(listen, command, tmp_path):
    url, heard = listen()
    arguments = [*command.replace("OUT", str(tmp_path / "out")).split(), url]

    with pytest.raises(UsageError, match="--token-env"):
        in_process(*arguments)
    assert heard == {""}

    with pytest.raises(UsageError, match="401"):
        in_process(*arguments, "--token-env=OTHER_TOKEN")
    assert heard == {"", "for-the-others"}


def test_the_push_address_gets_the_token_as_a_source_too(listen, monkeypatch):
    url, heard = listen()
    monkeypatch.setenv("RIGSCOPE_PUSH_URL", url.replace("127.0.0.1", "localhost"))

    with pytest.raises(UsageError, match="401"):
        in_process("compare", "--history", url)

    assert heard == {"for-the-push-address"}


def test_a_run_that_waits_for_another_exporter_goes_without_the_token(
    listen, data_dir, monkeypatch
):
    (old_url, old_heard), (new_url, new_heard) = listen(), listen()
    save(data_dir, [run := a_run()])
    with monkeypatch.context() as patch:
        patch.delenv("RIGSCOPE_TOKEN")
        in_process("push", run["run_id"], f"--push={old_url}", status=2)
    monkeypatch.setenv("RIGSCOPE_PUSH_URL", new_url)

    alone = in_process("push", status=2)
    rigscope("watch", "--", "true")
    in_process("push", status=2)  # with runs waiting for both

    assert (old_heard, new_heard) == ({""}, {"for-the-push-address"})
    assert f"set RIGSCOPE_PUSH_URL={old_url}" in alone.stderr
