"""No wait for a child process is endless, and no child outlives its parent."""

import signal
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from rigscope_exporter.common.children import Child
from tests.rig.processes import eventually, is_gone

ECHO = """
from rigscope_exporter.common.children import connect_to_parent
channel = connect_to_parent()
while True:
    channel.send(bytes(channel.receive()))
"""


@pytest.fixture
def echo(tmp_path, monkeypatch):
    """A child that answers a number with that many bytes."""
    (tmp_path / "echo_child.py").write_text(ECHO)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Child("echo_child")) as child:
        yield child
        child.kill()


def test_a_child_answers_until_it_ends(echo):
    assert echo.receive(0) is None
    echo.send(1 << 20)
    assert echo.receive(60) == bytes(1 << 20)

    echo.kill()

    with pytest.raises(EOFError):
        echo.receive()


def test_a_child_that_stops_in_the_middle_of_a_message_blocks_nothing(echo):
    process = psutil.Process(echo.process.pid)
    echo.send(1)
    echo.receive(60)
    writes = process.io_counters().write_count
    echo.send(16 << 20)  # far more than a socket holds
    eventually(lambda: process.io_counters().write_count > writes)
    process.send_signal(signal.SIGSTOP)
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)

    with pytest.raises(TimeoutError):
        echo.receive(0)
    with pytest.raises(TimeoutError):
        echo.send(bytes(16 << 20), timeout_seconds=0)


def test_a_child_ends_with_its_parent_though_a_fork_holds_the_connection(tmp_path):
    (tmp_path / "echo_child.py").write_text(ECHO)
    code = """if True:
        import os, sys
        from rigscope_exporter.common.children import Child
        child = Child("echo_child")
        child.send(1)
        child.receive()
        print(child.process.pid, flush=True)
        os.fork()
        sys.stdin.read()
    """
    pipe = subprocess.PIPE
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, cwd=tmp_path, stdin=pipe, stdout=pipe) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        eventually(lambda: len(psutil.Process(parent.pid).children()) == 2)

        parent.kill()
        parent.wait()

        eventually(lambda: is_gone(child))
