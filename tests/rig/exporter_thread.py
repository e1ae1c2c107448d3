"""The real exporter on a thread of the test's own process, which saves starting Python.

A test module opts in with `start_exporter = exporter_thread.start_exporter`. Only the NVIDIA
probe starts a process, so tests in tests/unit pass --no-collector.nvidia.
"""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import pytest
from msgspec.structs import replace

from rigscope_exporter.cli import serving
from rigscope_exporter.config.options import load_config
from rigscope_exporter.web.security import load_web_security
from tests.rig.exporter import QUICK, Exporter


class ExporterThread(Exporter):
    """`kill` stops it cleanly. Tests of crashes, signals and the log need a process."""

    def start(self):
        config = replace(load_config(self._flags, os.environ), waits=self._waits)
        started, stopping = Event(), Event()

        async def serve():
            async with serving(config, load_web_security(config.web_config_file)):
                started.set()
                await asyncio.to_thread(stopping.wait)

        ended = self._stack.enter_context(ThreadPoolExecutor(1)).submit(asyncio.run, serve())
        ended.add_done_callback(lambda _: started.set())
        self._stack.callback(ended.result)
        self._stack.callback(stopping.set)
        started.wait()
        if ended.done():
            ended.result()
        return self


@pytest.fixture
def start_exporter(request, tmp_path, sysfs, monkeypatch):
    """Like the fixture of this name in conftest.py. Upper-case arguments are the GPUs' scenario."""
    with ExitStack() as stack:

        def start(*flags, env=None, waits=QUICK, **scenario):
            if "--no-collector.nvidia" not in flags:
                env = request.getfixturevalue("fake_gpus") | (env or {})
            flags = (f"--path.sysfs={sysfs}", *flags)
            exporter = ExporterThread(tmp_path / "node", *flags, env=env, waits=waits)
            for name, value in exporter.env.items():
                monkeypatch.setenv(name, value)
            exporter.gpus(**scenario)
            return stack.enter_context(exporter)

        yield start
