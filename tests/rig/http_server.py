"""What the stand-in HTTP servers share."""

import threading
from contextlib import suppress
from http.server import ThreadingHTTPServer


class QuietHandler:
    """Goes before BaseHTTPRequestHandler among the bases of a handler."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    expected_errors = ConnectionError  # of a client that leaves early

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(self.expected_errors):
            super().handle()


class BackgroundServer(ThreadingHTTPServer):
    """Serves for the length of a `with` block."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
