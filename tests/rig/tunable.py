"""A server for `rigscope tune` to start. Its speed, answers and faults come from its arguments.

It needs only the standard library, so `python -S tunable.py` starts quickly.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        if time.monotonic() < self.server.ready_at:
            self.reply(503, "{}")
        elif self.path == "/v1/models":
            self.reply(200, '{"data": [{"id": "tunable"}]}')
        else:
            self.reply(404, "{}")

    def do_POST(self):
        given = self.server.given
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body["messages"][-1]["content"]
        if not body.get("stream"):
            text = given.says if "sky" in prompt else prompt
            self.reply(200, json.dumps({"choices": [{"message": {"content": text}}]}))
            return
        os.write(1, b"generating\n")
        if given.fault == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        with self.server.slots:
            time.sleep(given.ms / 1000)
        count = body["max_tokens"]
        usage = {"prompt_tokens": len(prompt.split()), "completion_tokens": count}
        events = [*[{"choices": [{"delta": {"content": " a"}}]}] * count, {"usage": usage}]
        self.reply(200, "".join(f"data: {json.dumps(e)}\n\n" for e in events) + "data: [DONE]\n\n")


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def note(folder, *pids):
    started = {"pids": pids, "arguments": sys.argv[1:], "env": dict(os.environ)}
    with (Path(folder) / "starts.jsonl").open("a") as file:
        file.write(json.dumps(started) + "\n")


def planned_ms(folder, setting):
    """The plan has each setting's time, and the machine's speed at each start."""
    plan = json.loads((folder / "plan.json").read_text())
    starts = len((folder / "starts.jsonl").read_text().splitlines())
    return plan["ms"][setting] / plan["speeds"][starts]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    parser.add_argument("--ms", type=float, default=1, help="how long a reply takes")
    parser.add_argument("--slots", type=int, default=100)
    parser.add_argument("--start-ms", type=float, default=0)
    parser.add_argument("--says", default="Light scatters.")
    parser.add_argument("--fault", choices=["none", "memory", "segfault", "hang"])
    parser.add_argument("--stubborn", action="store_true", help="ignore SIGTERM")
    parser.add_argument("--worker", choices=["attached", "detached"])
    parser.add_argument("--notes", help="a folder, for a line about each start")
    parser.add_argument("--setting", help="take --ms from plan.json in that folder, by this key")
    given = parser.parse_args()
    if given.setting:
        given.ms = planned_ms(Path(given.notes), given.setting)
    if given.stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # which the worker inherits
    pids = [os.getpid()]
    if given.worker:
        is_detached = given.worker == "detached"
        pids.append(subprocess.Popen(["sleep", "600"], start_new_session=is_detached).pid)
    if given.notes:
        note(given.notes, *pids)
    if given.fault == "memory":
        sys.exit("torch.OutOfMemoryError: CUDA out of memory.\nEngine failed to start.")
    server = Server(("127.0.0.1", given.port), Handler)
    server.given, server.slots = given, threading.Semaphore(given.slots)
    server.ready_at = time.monotonic() + (600 if given.fault == "hang" else given.start_ms / 1000)
    server.serve_forever()


if __name__ == "__main__":
    main()
