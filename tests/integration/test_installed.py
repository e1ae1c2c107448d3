"""A wheel, in a clean environment outside the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

from rigscope.cli.main import COMMANDS
from rigscope_exporter import __version__
from tests.rig import pdrun
from tests.rig.pacer import pacer
from tests.rig.processes import REPOSITORY, eventually, free_port, http, rigscope, running


def call(*command, status=0, **more):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **more
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Built from a copy, so that the checkout gets no build folder."""
    source, quiet = tmp_path / "source", ("--quiet", "--disable-pip-version-check")
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
    shutil.copytree(REPOSITORY, source, ignore=unwanted)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    call(sys.executable, "-m", "venv", "env")
    call("env/bin/pip", "wheel", *quiet, "--no-deps", source)
    shutil.rmtree(source)
    pins = ("--no-compile", "--constraint", REPOSITORY / "constraints.txt")
    call("env/bin/pip", "install", *quiet, *pins, *tmp_path.glob("*.whl"))
    return tmp_path / "env/bin"


@pytest.mark.timeout(600)
def test_the_exporter_and_every_command_work(installed, tmp_path, fake_ollama, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("RIGSCOPE_PUSH_URL", f"http://{address}")
    pdrun.make(tmp_path / "pd", 50, 0, 30, 2, "0.5.12", "kv_transfer", 0)
    (tmp_path / "server.json").write_text('{"model": "llama"}')
    (tmp_path / "suite.yml").write_text("benchmarks: [{kind: watch, options: {command: 'true'}}]")
    exporter = [installed / "rigscope-exporter", f"--web.listen-address={address}"]

    with running(exporter, tmp_path / "log"), pacer(tmp_path) as server:
        assert "rigscope" in eventually(lambda: http("GET", f"http://{address}/").text)
        uses = {
            "baseline": "--seconds 0.5 --repeats 2 --device cpu",
            "ollama": "--repeats 2",
            "serving": f"--url {server.url} --duration 0.2 --output-tokens 4 --warmup 0",
            "train": "",
            "watch": "-- true",
            "sample": "--duration 0.3 --output node.jsonl",
            "analyze": "--result-root pd",
            "inventory": "",
            "announce": "chat --once --config server.json",
            "run": "suite.yml",
            "runs": "",
            "compare": "kind=ollama kind=ollama",
            "report": "kind=serving --output report.html",
            "export": "--output runs.parquet",
            "recommend": "",
            "push": "",
            "completion": "zsh",
        }
        assert uses.keys() == COMMANDS.keys()
        said = {
            name: call(installed / "rigscope", name, *flags.split(), status=2 * (name == "train"))
            for name, flags in uses.items()
        }
        # PyTorch is too large to install twice. The wheel's own packages still come first.
        (site,) = installed.parent.glob("lib/*/site-packages")
        (site / "torch.pth").write_text(sysconfig.get_path("purelib"))
        call(installed / "rigscope", *"train --model dqn --epochs 1 --steps-per-epoch 5".split())
        pushed = http("GET", f"http://{address}/api/v1/runs").json()["runs"]

    assert "[train]" in said["train"]
    assert {run["kind"] for run in pushed} == {
        "baseline",
        "ollama",
        "serving",
        "watch",
        "pd",
        "train",
    }
    assert "<svg" in (tmp_path / "report.html").read_text()
    assert __version__ in call(installed / "rigscope", "--version")
    assert json.loads(call(installed / "python", "-m", "rigscope", "inventory", "--json"))


@pytest.mark.parametrize(
    ("typed", "offered"), [("se", ["serving"]), ("serving --concurr", ["--concurrency"])]
)
def test_bash_completes_commands_and_flags(typed, offered):
    press_tab = f"""
        COMP_WORDS=(rigscope {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _shtab_rigscope; echo "${{COMPREPLY[@]}}"
    """

    assert call("bash", input=rigscope("completion", "bash").stdout + press_tab).split() == offered


def test_help_loads_nothing_slow():
    code = "import sys; from rigscope.cli import main; main._overview(); print(*sys.modules)"

    loaded = set(call(sys.executable, "-c", code).split())

    assert not loaded & {"numpy", "rich", "requests", "aiohttp", "pandas", "torch"}
