"""Announcing, from a host program and from the command, to a real exporter."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

import rigscope as library
from rigscope.servers.engines import describe_server
from rigscope.servers.http import session_for
from rigscope.tools.announce.messages import Subject
from rigscope.tools.announce.sender import MAX_FILE_BYTES, Sender
from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process
from tests.rig.processes import COMMANDS, eventually, http, is_gone, rigscope, running
from tests.rig.servers import promtool


def journal(data_dir):
    lines = (line for p in data_dir.glob("announcements/*") for line in p.read_text().splitlines())
    return list(map(json.loads, lines))


def host_program(code, **more):
    command = [sys.executable, "-c", f"import os, sys, time, rigscope\n{code}"]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120, **more)


@contextmanager
def serving(routes, key=None):
    """Answers GETs from a table."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = routes.get(self.path)
            refused = key and self.headers["Authorization"] != f"Bearer {key}"
            self.send_response(401 if refused else 404 if body is None else 200)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_deployments_life(exporter, data_dir):
    name = 'chat "<b>"'
    handle = library.announce(name, {"tp_size": 8}, {"team": "a"}, interval=0.5, push=exporter.url)

    handle.set("queue", 3)
    handle.set("phase", "warm")
    scrape = exporter.until(lambda s: s.by("key", "deployment_value") == {"queue": 3})
    assert scrape.value("deployment_info", deployment=name, tensor_parallel="8", source="python")
    promtool("check", "metrics", text=scrape.text)
    assert "chat &quot;&lt;b&gt;" in exporter.get("/").text
    (listed,) = exporter.get("/api/v1/deployments").json()["deployments"]
    url = f"{exporter.url}/api/v1/deployments/{listed['id']}"
    stored = http("GET", url).json()["description"]
    assert (stored["extra"], stored["inventory"]["hostname"]) == (
        {"team": "a"},
        socket.gethostname(),
    )

    assert (
        http("DELETE", url).status_code == 204
    )  # its next heartbeat is from an unknown deployment
    exporter.until(lambda s: s.find("deployment_info", tensor_parallel="8"))
    handle.close(timeout=60)

    exporter.kill()
    scrape = exporter.start().until(lambda s: s.value("deployment_closed") == 1)
    assert scrape.find("deployment_value") == []
    kinds = [message["type"] for message in journal(data_dir)]
    assert (kinds[0], kinds.count("description"), kinds[-1]) == ("description", 2, "closing")


def test_the_host_is_never_held_up_by_a_dead_exporter_or_driver(fake_gpus, monkeypatch):
    """Each of those would block for ever, so the test needs no stopwatch."""
    for name, value in (fake_gpus | {"FAKENVML_INIT_ERROR": "HANG"}).items():
        monkeypatch.setenv(name, value)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = host_program(f"""
import threading
class Stuck(dict):
    def items(self): threading.Event().wait()
rigscope.announce("never closed", Stuck(a=1))
with rigscope.announce("a", push="127.0.0.1:{silent.getsockname()[1]}") as handle:
    handle.set([], object())
rigscope.announce("b", interval="soon").close()
print(sorted({{"requests", "psutil", "pynvml", "msgspec", "numpy"}} & set(sys.modules)))
""")

    assert (done.returncode, done.stdout) == (0, "[]\n")
    assert "Traceback" not in done.stderr


def test_a_host_that_freezes_or_dies_falls_silent_though_its_forked_worker_lives(
    exporter, tmp_path
):
    code = f"""if True:
        import os, time, rigscope
        handle = rigscope.announce("a", interval=0.2, push="{exporter.url}")
        while not os.path.exists("{tmp_path}/go"): time.sleep(0.05)
        if os.fork() == 0: handle.close()
        time.sleep(300)
    """
    with running([sys.executable, "-c", code], tmp_path / "log") as host:
        exporter.until(lambda s: s.find("deployment_info"))
        tail = ["rigscope.tools.announce.helper", str(host.pid)]
        (helper,) = (
            p for p in psutil.process_iter(["cmdline"]) if (p.info["cmdline"] or [])[-2:] == tail
        )
        host.send_signal(signal.SIGSTOP)
        exporter.until(
            lambda s: time.time() - s.value("deployment_last_seen_timestamp_seconds") > 1
        )
        host.send_signal(signal.SIGCONT)
        (tmp_path / "go").touch()
        (worker,) = eventually(lambda: psutil.Process(host.pid).children())
        try:
            host.kill()
            eventually(lambda: is_gone(helper))
        finally:
            worker.kill()

    assert exporter.scrape().value("deployment_closed") == 0


def test_a_failure_is_logged_and_leaves_the_host_no_child_to_wait_for():
    done = host_program("""
import logging, signal, threading
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
logged = threading.Event()
logging.getLogger("rigscope").addFilter(lambda record: logged.set() or True)
handle = rigscope.announce("a", interval=0.1, push="ftp://x")
logged.wait()
try: os.wait()
except ChildProcessError: handle.close()
""")

    assert (done.returncode, "not a valid URL" in done.stderr) == (0, True)


def test_a_replaced_servers_goodbye_does_not_close_its_successor(exporter, data_dir):
    subject = Subject("a", "test", {}, is_local=False)
    old, new = (Sender(subject, 600, exporter.url, "", data_dir) for _ in range(2))
    old.beat({"v": 1})
    new.beat({"v": 2})

    old.beat({"v": 1})
    old.close({})

    scrape = exporter.scrape()
    assert (scrape.value("deployment_closed"), scrape.value("deployment_value")) == (0, 2)


def test_do_not_track_turns_it_all_off(exporter, data_dir, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "1")

    library.announce("a", push=exporter.url).close(timeout=60)
    done = in_process("announce", "a", f"--push={exporter.url}")

    assert "DO_NOT_TRACK" in done.stderr
    assert (exporter.scrape().find("deployment_info"), data_dir.exists()) == ([], False)


SGLANG = {
    "/get_server_info": {
        "model_path": "org/m",
        "served_model_name": None,
        "api_key": "planted-by-server",
        "tp_size": 8,
        "ep_size": 4,
        "page_size": 64,
        "mem_fraction_static": 0.8,
        "disable_radix_cache": False,
        "disable_custom_all_reduce": True,
        "dtype": "auto",
        "version": "0.5.9",
    }
}
VLLM = {
    "/version": {"version": "0.11.0"},
    "/v1/models": {"data": [{"id": "m", "max_model_len": 8192}]},
    "/metrics": 'vllm:cache_config_info{block_size="16",enable_prefix_caching="True",engine="0"} 1',
}
LLAMA = {
    "/props": {
        "total_slots": 2,
        "build_info": "b9222",
        "default_generation_settings": {"n_ctx": 64},
    },
    "/v1/models": {"data": [{"id": "m", "meta": {"n_params": 7}}]},
}


@pytest.mark.parametrize(
    ("routes", "facts"),
    [
        (
            SGLANG,
            "block_size=64 custom_all_reduce=False engine=sglang engine_version=0.5.9 "
            "expert_parallel=4 gpu_memory_ratio=0.8 "
            "name=org/m prefix_caching=True tensor_parallel=8",
        ),
        (
            VLLM,
            "block_size=16 context_length=8192 engine=vllm engine_version=0.11.0 name=m "
            "prefix_caching=True",
        ),
        (
            LLAMA,
            "context_length=64 engine=llama-server engine_version=b9222 name=m parameter_count=7",
        ),
    ],
    ids=["sglang", "vllm", "llama-server"],
)
def test_servers_are_recognised(routes, facts):
    with serving(routes, key="k") as url:
        session = session_for(url)
        with pytest.raises(UsageError, match="RIGSCOPE_API_KEY"):
            describe_server(session, url, None)
        session.headers["Authorization"] = "Bearer k"
        described = describe_server(session, url, None)

    assert [f"{k}={v}" for k, v in sorted(described.items())] == facts.split()


def test_the_sidecar_is_silent_while_its_server_is_down(exporter, tmp_path, data_dir):
    log, routes = tmp_path / "log", dict(VLLM)
    with serving(routes) as url:
        flags = (f"--from-server={url}", "--interval=0.2", f"--push={exporter.url}", "--set=rank=2")
        with running([COMMANDS / "rigscope", "announce", "a", *flags], log) as sidecar:
            exporter.until(lambda s: s.value("deployment_value", key="rank") == 2)
            routes.clear()
            eventually(lambda: "Not announced" in log.read_text())
            sent = journal(data_dir)
            exporter.until(lambda s: not s.find("deployment_value"))
            assert journal(data_dir) == sent

            routes |= VLLM | {"/version": {"version": "0.12.0"}}
            exporter.until(lambda s: s.find("deployment_info", engine_version="0.12.0"))
            sidecar.terminate()
            assert sidecar.wait(60) == 130

    assert exporter.scrape().value("deployment_closed") == 1


def test_no_planted_secret_is_found_anywhere(start_exporter, fake_ollama, tmp_path, monkeypatch):
    environment = {
        "VLLM_API_KEY": "planted-in-env",
        "FD_BOS_SK": "planted-sk",
        "NCCL_STORE": "redis://me:planted/pw@db:6379/0?password=planted-query",
        "OLLAMA_UPSTREAM": "me:planted-bare@box:1",
        "SGLANG_ARGS": "--tp 8 --api-key planted-flag",
        "HF_TOKEN": "planted-elsewhere",
        "RIGSCOPE_TOKEN": "planted-token",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    exporter = start_exporter()
    monkeypatch.setenv("RIGSCOPE_PUSH_URL", exporter.url)
    config = {
        "model": "https://me:planted-model@hub/m",
        "api_key": ["planted-list"],
        "nested": {"adminPassword": "planted-nested", "note": "it is planted-elsewhere"},
        "argv": ["--hf-token", "planted-argv"],
        "overrides": '{"auth_token": "planted in json"}',
    }
    unknown_shapes = {"launch": "serve -u me:planted-user", "note": "planted-plainly"}
    (tmp_path / "c.json").write_text(json.dumps(config | unknown_shapes))

    with serving(SGLANG) as url:
        server = url.replace("//", "//me:planted-url@")
        flags = ("--once", "--config", tmp_path / "c.json", "--set=secret=planted-set")
        outputs = [
            in_process("announce", "a", *flags),
            rigscope("announce", "b", "--once", "--from-server", server),
            in_process("inventory"),
            in_process("inventory", "--json"),
            rigscope("ollama", "--json", "--output-tokens=8", "--tag=x=planted-elsewhere"),
            in_process("runs", "show"),
        ]
    outputs.append(rigscope("announce", "b", "--once", "--from-server", server, status=2))
    with library.announce("c", config | unknown_shapes, extra=config) as handle:
        handle.set("token", "planted-runtime")
        handle.close(timeout=60)

    scrape = exporter.scrape()
    assert len(scrape.find("deployment_info")) == 3
    (tmp_path / "c.json").unlink()
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    shown = [scrape.text, exporter.get("/").text, *(done.stdout + done.stderr for done in outputs)]
    assert b"NCCL_STORE" in b"".join(files)
    assert b"planted-" not in b"".join(files) + "".join(shown).encode()
    assert b"planted/" not in b"".join(files)
    assert b"planted in" not in b"".join(files)


def test_the_api_refuses_bad_messages_and_web_pages(exporter):
    url = f"{exporter.url}/api/v1/deployments/a"
    good = {"schema_version": 1, "type": "description", "name": "a", "hostname": "h"}

    assert "model.layers" in http("PUT", url, json=good | {"model": {"layers": "x"}}).text
    assert http("PUT", url, json=good | {"type": "heartbeat"}).status_code == 404
    assert http("PUT", url, json=good, headers={"Origin": "null"}).status_code == 403
    assert exporter.scrape().find("deployment_info") == []


def test_the_local_file_is_capped(data_dir, dead_url):
    sender = Sender(
        Subject("a", "test", {}, "x" * 200_000, is_local=False), 1, dead_url, "", data_dir
    )

    for number in range(20):
        sender.beat({"number": number})

    assert (
        sum(path.stat().st_size for path in sender.journal.parent.iterdir()) <= 2 * MAX_FILE_BYTES
    )
    assert json.loads(sender.journal.read_text().splitlines()[-1])["runtime"] == {"number": 19}
