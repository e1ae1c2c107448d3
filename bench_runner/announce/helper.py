"""The process behind `rigscope.announce`. It reads its host's news from standard input."""

import json
import os
import select
import sys
import threading
import time
from typing import Any

from bench_runner.announce.sender import Sender, Subject
from bench_runner.output.delivery import exporter_url
from exporter import DEFAULT_ADDRESS
from exporter.config import default_data_dir

_LAST_WORDS_SECONDS = 10.0


def main(host_pid: int) -> None:
    news: dict[str, Any] = {}
    started, ended = threading.Event(), threading.Event()
    threading.Thread(target=_listen, args=(host_pid, news, started, ended), daemon=True).start()
    started.wait()
    if "name" not in news:
        return
    url = exporter_url(news["push"] or os.environ.get("RIGSCOPE_PUSH_URL") or DEFAULT_ADDRESS)
    subject = Subject(news["name"], news["source"], news["model"], news["config"], news["extra"])
    token = os.environ.get("RIGSCOPE_TOKEN", "").strip()
    sender = Sender(subject, news["interval_seconds"], url, token, default_data_dir(os.environ))
    sender.beat(news["runtime"])
    while not ended.wait(sender.pause_seconds):
        sender.beat(news["runtime"])
    if news.get("closing"):  # a host that died says no goodbye: its silence is the news
        sender.close(news["runtime"])


def _listen(
    host_pid: int, news: dict[str, Any], started: threading.Event, ended: threading.Event
) -> None:
    rest = b""
    # The host's forked workers hold the pipe open too, so its end alone is not enough to go by.
    while not news.get("closing"):
        if select.select([0], [], [], 1.0)[0]:
            if not (data := os.read(0, 1 << 16)):
                break
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                news |= json.loads(line)
                started.set()
        elif os.getppid() != host_pid:
            break
    started.set()
    ended.set()
    time.sleep(_LAST_WORDS_SECONDS)
    os._exit(0)  # even if a driver or the exporter hangs


if __name__ == "__main__":
    main(int(sys.argv[1]))
