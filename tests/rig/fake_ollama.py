"""An Ollama with known speeds, and the faults that a real one will not show on demand.

It counts one token per word, reads 1000 prompt tokens per second and takes 20 ms per output token.
Like the real one, it counts the cached start of a prompt but takes no time for it. It only reports
these times, without waiting, except for a model whose name starts with `paced`.
"""

import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.rig.http_server import QuietHandler

PROMPT_TOKENS_PER_SECOND = 1000
OUTPUT_TOKENS_PER_SECOND = 50
COLD_LOAD_SECONDS = 1.5
SIZE, SIZE_VRAM = 4 << 30, 3 << 30

_TEMPLATE = "<system> You are a helpful assistant and this opening never changes . <user>".split()
_KINDS = {"embed:latest": ["embedding"]}


class FakeOllama(ThreadingHTTPServer):
    """`faults[model]` has one fault, or None, for each request that asks for several tokens."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models = ["alpha:latest"]
        self.format = "gguf"
        self.model_info = {
            "general.architecture": "x",
            "general.parameter_count": 7,
            "x.context_length": 8192,
        }
        self.tensors = None
        self.modelfile = ""
        self.size_vram = SIZE_VRAM
        self.keeps_template = False  # in its cache, whatever comes between
        self.faults = {}
        self.loaded = {}
        self.requests = []
        self.cache = []
        self.stalling, self.closing = threading.Event(), threading.Event()

    def describe_layers(self, width=1000, tensor_type="F16"):
        """Ten layers of 100 * width^2 weights in all, and 40 * width bytes of KV cache a token."""
        self.tensors = [
            {
                "name": f"blk.{layer}.ffn_up.weight",
                "shape": [width, 10 * width],
                "type": tensor_type,
            }
            for layer in range(10)
        ]
        self.model_info |= {"x.block_count": 10, "x.embedding_length": width}
        self.model_info |= {"x.attention.head_count": 10}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(QuietHandler, BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, None))
        cloud = {"remote_host": "https://ollama.example"}
        replies = {
            "/api/version": {"version": "9.9.9"},
            "/api/tags": {
                "models": [
                    {"name": name, "digest": f"digest-of-{name}", "size": 1}
                    | (cloud if name.startswith("far") else {})
                    for name in server.models
                ]
            },
            "/api/ps": {
                "models": [
                    {"name": name, "size": SIZE, "context_length": context}
                    | {"size_vram": server.size_vram}
                    for name, context in server.loaded.items()
                ]
            },
        }
        self._reply([replies.get(self.path, {})], 200 if self.path in replies else 404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, body))
        model = body["model"]
        if model not in self.server.models:
            self._reply([{"error": f"model '{model}' not found"}], 404)
        elif self.path == "/api/show":
            info = {
                key: None if isinstance(value, list) and not body.get("verbose") else value
                for key, value in self.server.model_info.items()
            }
            about = {"model_info": info, "details": {"format": self.server.format}}
            about |= {"tensors": self.server.tensors, "modelfile": self.server.modelfile}
            self._reply([about | {"capabilities": _KINDS.get(model, ["completion"])}])
        elif body.get("keep_alive") == 0:
            self.server.loaded.pop(model, None)
            self._reply([{"done": True, "done_reason": "unload"}])
        elif model.startswith("huge"):
            self._reply([{"error": "model requires more system memory"}], 500)
        else:
            self._reply(self._generate(model, body))

    def _generate(self, model, body):
        server, options = self.server, body.get("options", {})
        count = options.get("num_predict", 1)
        faults = server.faults.get(model)
        fault = faults.pop(0) if faults and count > 1 else None
        cold = model not in server.loaded or fault == "reloaded"
        server.loaded[model] = options.get("num_ctx", 2048)
        tokens = ([] if body.get("raw") else _TEMPLATE) + body.get("prompt", "").split()
        cached = len(os.path.commonprefix([server.cache, tokens]))  # noqa: RUF071 - not paths
        if server.keeps_template and not body.get("raw"):
            cached = len(_TEMPLATE)
        server.cache = tokens
        count = 3 if fault == "early_stop" else count
        field = "thinking" if model.startswith("think") else "response"
        for _ in range(count):
            yield {"response": "", field: "x", "done": False}
            if model.startswith("paced"):
                time.sleep(1 / OUTPUT_TOKENS_PER_SECOND)
        if fault == "trickle":
            server.stalling.set()
            while not server.closing.wait(0.05):
                yield {"response": "x", "done": False}
        if fault == "server_error":
            server.loaded.pop(model)
            yield {"error": "the runner died"}
        if fault in {"cut_short", "server_error", "trickle"}:
            return
        steps = count if server.format == "safetensors" else count - 1  # MLX times the first too
        durations = {
            "load_duration": int(COLD_LOAD_SECONDS * 1e9) if cold else 10**7,
            "prompt_eval_duration": max(1, len(tokens) - cached)
            * 10**9
            // PROMPT_TOKENS_PER_SECOND,
            "eval_duration": steps * 10**9 // OUTPUT_TOKENS_PER_SECOND,
        }
        # A faulty sample has absurd timings, so that a test notices if a mean includes it.
        durations["eval_duration"] //= 1000 if fault else 1
        yield durations | {
            "done": True,
            "done_reason": "stop" if fault == "early_stop" else "length",
            "total_duration": sum(durations.values()) + (600 * 10**9 if fault == "queued" else 0),
            "prompt_eval_count": {"truncated": options.get("num_ctx"), "wrong_length": 9}.get(
                fault, len(tokens)
            ),
            "eval_count": count,
        }

    def _reply(self, lines, status=200):
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for line in lines:
            data = json.dumps(line).encode() + b"\n"
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")
