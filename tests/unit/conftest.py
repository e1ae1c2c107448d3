import subprocess

import pytest


@pytest.fixture(autouse=True)
def _no_processes(monkeypatch):
    """Starting a process is what makes a test slow, and `make quick` runs all of these."""

    def refuse(_, arguments, *__, **___):
        pytest.fail(f"A unit test started {arguments}. Move it to tests/integration.")

    monkeypatch.setattr(subprocess.Popen, "_execute_child", refuse)
