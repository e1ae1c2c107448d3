"""Starts programs on free loopback ports, and ends them by id."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import requests

from scripts.get_servers import find_program

REPOSITORY = Path(__file__).resolve().parents[2]
COMMANDS = Path(sys.executable).parent


def unavailable(what):
    import pytest  # noqa: PLC0415 - `make demo` uses this rig without it

    reason = f"{what} is not here; `make test` gets it where it can"
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def real_program(name):
    return find_program(name) or unavailable(name)


def certify(folder, name):
    files = ("-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt")
    kind = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2".split()
    names = ("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1")
    subprocess.run(
        [real_program("openssl"), *kind, *names, *files], check=True, capture_output=True
    )
    return str(folder / f"{name}.crt")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def http(method, url, **more):
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, url, timeout=more.pop("timeout", 60), **more)


def eventually(check, seconds=60):
    """The first true result of `check`. The limit is generous: no test needs a quiet machine."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(requests.ConnectionError):
            if result := check():
                return result
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.05)


@contextmanager
def running(command, log, env=None, **more):
    with Path(log).open("ab") as file:
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            **{"stdout": file, "stderr": file} | more,
        )
    with process:
        try:
            yield process
        finally:
            family = []
            if process.poll() is None:
                with suppress(psutil.Error):
                    family = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            for member in family:
                with suppress(psutil.Error):
                    member.kill()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def rigscope(*arguments, env=None, status=0):
    """Runs the real command, and checks its exit status."""
    done = subprocess.run(
        [COMMANDS / "rigscope", *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def records_of(command, *arguments, **more):
    return json.loads(rigscope(command, "--json", *arguments, **more).stdout)
