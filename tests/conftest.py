import os
import signal
import socket
import sys
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.rig import fakesys
from tests.rig.exporter import Exporter
from tests.rig.fake_ollama import FakeOllama
from tests.rig.fleet import stand_in_driver
from tests.rig.processes import unavailable
from tests.rig.servers import real_ollama
from tests.rig.workloads import write_ceilings

# A shell's background job ignores Ctrl-C, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("stress", settings.get_profile("seeded"), max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(scope="session")
def dead_url():
    """A port that is ours, and refuses every connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_things(dead_url, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(
                (
                    "RIGSCOPE_",
                    "OLLAMA_",
                    "OPENAI_",
                    "FAKENVML_",
                    "COMPOSE_",
                    "SLURM_",
                    "KUBERNETES_",
                    "FORCE_COLOR",
                    "COLUMNS",
                    "DO_NOT_TRACK",
                )
            ):
                patch.delenv(name)
        # Without cached bytecode, every command that a test starts would compile its source again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("RIGSCOPE_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        (kernel_log := tmp_path_factory.mktemp("kmsg") / "kmsg").touch()
        patch.setenv("RIGSCOPE_PATH_KMSG", str(kernel_log))
        patch.setenv("RIGSCOPE_PATH_ALLOCATIONS", str(tmp_path_factory.mktemp("allocations")))
        patch.setenv("RIGSCOPE_PUSH_URL", dead_url)
        patch.setenv("OLLAMA_HOST", dead_url)
        patch.setenv("RIGSCOPE_CEILINGS", str(write_ceilings(tmp_path_factory.mktemp("peaks"))))
        patch.setenv("RIGSCOPE_WEB_LISTEN_ADDRESS", dead_url.removeprefix("http://"))  # for `check`
        yield


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("RIGSCOPE_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture(scope="session")
def fake_gpus(tmp_path_factory):
    """The variables that give a process eight stand-in GPUs."""
    if sys.platform != "linux":
        unavailable("Linux, which the stand-in driver needs,")
    return stand_in_driver(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def sysfs(tmp_path):
    """Two InfiniBand adapters."""
    return fakesys.make(tmp_path / "sys", hcas=2)


@pytest.fixture
def start_exporter(tmp_path, fake_gpus, sysfs):
    """Starts an exporter on stand-in hardware. Upper-case arguments are the GPUs' scenario."""
    with ExitStack() as stack:

        def start(*flags, env=None, port=None, **scenario):
            flags = (f"--path.sysfs={sysfs}", *flags)
            exporter = Exporter(tmp_path / "node", *flags, env=fake_gpus | (env or {}), port=port)
            exporter.gpus(**scenario)
            return stack.enter_context(exporter)

        yield start


@pytest.fixture
def exporter(start_exporter):
    """For tests of results, which need no GPU."""
    return start_exporter("--no-collector.nvidia")


@pytest.fixture
def fake_ollama(monkeypatch):
    with FakeOllama() as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    with real_ollama(tmp_path_factory.mktemp("ollama")) as server:
        yield server
