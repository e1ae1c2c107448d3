"""An OpenAI-style server with what pacer lacks: TLS, a key, a capacity and scripted replies."""

import json
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from tests.rig.http_server import BackgroundServer


def event(data):
    return b"data: " + json.dumps(data).encode() + b"\n\n"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or each reply waits 40 ms for an acknowledgement

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def _reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _is_refused(self):
        self.server.keys[self.path] = self.headers["Authorization"]
        if self.server.moved_to:
            self._reply(307, b"", Location=self.server.moved_to + self.path)
            return True
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            self._reply(401, b'{"error": "Unauthorized"}')
            return True
        return False

    def do_GET(self):
        if self._is_refused():
            return
        if self.path == "/v1/models":
            self._reply(200, json.dumps({"data": [{"id": m} for m in self.server.models]}).encode())
        elif self.path == "/metrics" and self.server.metrics:
            self._reply(200, self.server.metrics().encode())
        else:
            self._reply(404, b"{}")

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self._is_refused():
            return
        if server.aliases is not None and body["model"] not in {*server.models, *server.aliases}:
            self._reply(404, json.dumps({"error": f"no model {body['model']}"}).encode())
            return
        with server.lock:
            server.seen.append((self.path, dict(self.headers), body))
            server.active += 1
            is_full = server.active > server.capacity
        time.sleep(server.seconds)
        with server.lock:
            server.active -= 1
        self.close_connection |= server.closes_silently
        if is_full:
            self._reply(429, b'{"error": {"message": "busy"}}')
        elif server.raw is not None:
            self.wfile.write(server.raw)
            self.close_connection = True
        else:
            words = len(json.dumps(body.get("messages") or body["prompt"]).split(" "))
            words = len(body["messages"][-1]["content"].split()) if "messages" in body else words
            count = body["max_tokens"]
            usage = {"prompt_tokens": words + server.template_tokens, "completion_tokens": count}
            tokens = event({"choices": [{"delta": {"content": " a"}}]}) * count
            self._reply(200, tokens + event({"usage": usage}) + b"data: [DONE]\n\n")


class FakeOpenAI(BackgroundServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        scheme = "https" if certificate else "http"
        self.url = f"{scheme}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.replace(".crt", ".key"))
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.lock, self.seen, self.active = threading.Lock(), [], 0
        self.models, self.key, self.capacity, self.seconds = ["fake"], None, 10**6, 0
        self.raw = self.metrics = self.moved_to = None
        self.aliases = None  # unlisted names that it takes; None for any name
        self.keys = {}  # the last key that each route received
        self.template_tokens, self.closes_silently = 0, False

    def prompts(self):
        """Those seen since the last call."""
        seen, self.seen = self.seen, []
        return [body["messages"][-1]["content"] for *_, body in seen]
