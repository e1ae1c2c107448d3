"""A server whose routes a test writes down, and which keeps every request."""

import json
import ssl
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from tests.rig.fake_openai import event
from tests.rig.http_server import BackgroundServer, QuietHandler

CHAT = "/v1/chat/completions"


class Seen(NamedTuple):
    path: str  # with its query
    headers: Any
    body: Any


def streamed(*deltas, finish="stop", tokens=None):
    usage = {"prompt_tokens": 5, "completion_tokens": tokens or len(deltas)}
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    events += [{"choices": [{"delta": {}, "finish_reason": finish}]}, {"usage": usage}]
    return b"".join(map(event, events)) + b"data: [DONE]\n\n"


def listing(*names, **more):
    return {"data": [{"id": name, **more} for name in names]}


class _Handler(QuietHandler, BaseHTTPRequestHandler):
    expected_errors = OSError  # a failed TLS handshake too

    def do_GET(self):
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        seen = Seen(self.path, self.headers, json.loads(sent) if sent else None)
        self.server.seen.append(seen)
        reply = self.server.routes.get(self.path.partition("?")[0], (404, {}))
        reply = reply(seen) if callable(reply) else reply
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        self.send_response(status)
        if 300 <= status < 400:
            self.send_header("Location", body)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()


class RoutedServer(BackgroundServer):
    """A route is bytes or JSON, a status with one of those, or a function that returns such."""

    daemon_threads = True

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.replace(".crt", ".key"))
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.seen = []
        self.routes = {"/v1/models": listing("m"), CHAT: streamed({"content": "ok"})}

    def bodies(self, path=CHAT):
        """Those sent to this route since the last call."""
        seen, self.seen = self.seen, []
        return [request.body for request in seen if request.path == path]
