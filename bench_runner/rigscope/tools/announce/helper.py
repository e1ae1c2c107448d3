"""The process behind `rigscope.announce`. It reads its host's news from standard input."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

from rigscope.servers import environment
from rigscope.system.subprocesses import Inbox, tell
from rigscope.telemetry.tree import is_alive
from rigscope.tools.announce.sender import Sender, Subject
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.config.options import default_data_dir

_LAST_WORDS_SECONDS = 10.0


def main(host: psutil.Process) -> None:
    news: dict[str, Any] = {}
    heard, ended = threading.Event(), threading.Event()
    threading.Thread(target=_listen, args=(host, news, heard, ended), daemon=True).start()
    heard.wait()
    if "name" not in news:
        return
    try:
        url, token = environment.push_url(news["push"]), environment.token()
    except UsageError as error:
        _complain(str(error))
        ended.wait()
        return
    subject = Subject(news["name"], news["source"], news["model"], news["config"], news["extra"])
    sender = Sender(subject, news["interval_seconds"], url, token, default_data_dir(os.environ))
    reported = None
    while True:
        if heard.is_set():  # a host that has frozen gets no heartbeat
            heard.clear()
            sender.beat(news["runtime"])
        if sender.problem and sender.problem != reported:
            _complain(f"{url}: {sender.problem}")
        reported = sender.problem
        if ended.wait(sender.pause_seconds):
            break
    if news.get("closing"):  # a host that died says no goodbye: its silence is the news
        sender.close(news["runtime"])


def _complain(problem: str) -> None:
    with suppress(OSError):
        tell(sys.stdout.fileno(), redact_text(problem))


def _listen(
    host: psutil.Process, news: dict[str, Any], heard: threading.Event, ended: threading.Event
) -> None:
    inbox = Inbox(sys.stdin.fileno(), lambda: is_alive(host))
    with suppress(EOFError):
        while not news.get("closing"):
            news |= inbox.next()
            heard.set()
    ended.set()
    heard.set()
    time.sleep(_LAST_WORDS_SECONDS)
    os._exit(0)  # even if a driver or the exporter hangs


if __name__ == "__main__" and os.fork() == 0:
    main(psutil.Process(int(sys.argv[1])))
