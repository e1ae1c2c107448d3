"""The two wheels, each in a clean environment outside the checkout."""

import json
import os
import re
import subprocess
import sys
import tomllib
import venv
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rigscope.cli.main import COMMANDS
from rigscope_exporter import __version__
from tests.rig import pdrun
from tests.rig.exporter import a_record
from tests.rig.pacer import pacer
from tests.rig.processes import REPOSITORY, eventually, free_port, http, rigscope, running
from tests.unit.test_import import VLLM

# One Python runs every command, so that the large libraries are imported only once.
RUN_ALL = """
import json, runpy, sys

script, uses = sys.argv[1], json.loads(sys.argv[2])
for name, flags in uses.items():
    sys.argv = [script, name, *flags.split()]
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as end:
        assert (end.code or 0) == 2 * (name in ("train", "burn")), f"{name} ended with {end.code}"
print("every command ran")
"""


def call(*command, status=0, **more):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **more
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def build_wheel(project, folder):
    return Path(next(WheelBuilder(str(project)).build(directory=str(folder))))


def needed_by(requirements, extras=("",)):
    """The installed distributions that pip would install for these requirements."""
    for requirement in map(Requirement, requirements or ()):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in extras):
            found = metadata.distribution(requirement.name)
            assert requirement.specifier.contains(found.version, prereleases=True), requirement
            yield found
            yield from needed_by(found.requires, ("", *requirement.extras))


def install(wheel, environment, dependencies=None):
    """Makes an environment with the wheel and its declared dependencies, and nothing else.

    The dependencies are linked from the test's own environment, which is far quicker than pip.
    """
    venv.create(environment, symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python")
    call(*pip, "install", "--no-deps", "--no-index", "--no-compile", wheel)
    (site,) = environment.glob("lib/*/site-packages")
    (ours,) = metadata.distributions(path=[str(site)])
    for needed in {f.name: f for f in needed_by(dependencies or ours.requires)}.values():
        for name in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(needed.locate_file(name))
    return environment / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(REPOSITORY, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def installed(wheel, tmp_path):
    return install(wheel, tmp_path / "env")


def test_the_wheel_holds_only_our_two_packages(wheel):
    with ZipFile(wheel) as archive:
        names = archive.namelist()

    folders = {name.partition("/")[0] for name in names}
    assert folders == {"rigscope", "rigscope_exporter", f"rigscope-{__version__}.dist-info"}
    assert {"rigscope/py.typed", "rigscope_exporter/py.typed"} <= set(names)
    assert any(name.startswith("rigscope/tools/report/") and ".html" in name for name in names)


def test_constraints_pin_everything_that_we_depend_on():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    exporter = tomllib.loads((REPOSITORY / "exporter/pyproject.toml").read_text())
    declared = [
        *exporter["project"]["dependencies"],
        *project["tool"]["hatch"]["metadata"]["hooks"]["custom"]["dependencies"],
        *project["project"]["optional-dependencies"]["dev"],
    ]
    lines = (REPOSITORY / "constraints.txt").read_text().splitlines()
    pinned = {canonicalize_name(line.partition("==")[0]) for line in lines}

    assert {canonicalize_name(found.name) for found in needed_by(declared)} - pinned == set()


def test_the_exporter_alone_is_small_and_runs(tmp_path, fake_gpus, sysfs):
    commands = install(build_wheel(REPOSITORY / "exporter", tmp_path), tmp_path / "env")
    (site,) = commands.parent.glob("lib/*/site-packages")
    address = f"127.0.0.1:{free_port()}"
    flags = (f"--web.listen-address={address}", f"--path.sysfs={sysfs}")

    with running([commands / "rigscope-exporter", *flags], tmp_path / "log", fake_gpus):
        eventually(lambda: "gpu_power_watts{" in http("GET", f"http://{address}/metrics").text)
        assert http("PUT", f"http://{address}/api/v1/runs/run-1", json=a_record()).ok

    files = [Path(top, name) for top, _, names in os.walk(site, followlinks=True) for name in names]
    assert sum(file.stat().st_size for file in files) < 50e6  # pip itself adds about 25 MB
    assert not (site / "rigscope").exists()


def test_the_first_baselines_small_image_has_all_that_it_needs(wheel, tmp_path, fake_gpus):
    named = re.search(r"--no-compile (numpy[\w -]+)", (REPOSITORY / "Dockerfile").read_text())[1]
    exporter = tomllib.loads((REPOSITORY / "exporter/pyproject.toml").read_text())["project"]
    commands = install(wheel, tmp_path / "env", [*exporter["dependencies"], *named.split()])
    address = f"127.0.0.1:{free_port()}"
    flags = f"--if-store-empty --push http://{address} --seconds 0.1 --matrix-size 64".split()

    with running([commands / "rigscope-exporter", f"--web.listen-address={address}"], Path("log")):
        eventually(lambda: http("GET", f"http://{address}/").ok)
        call(commands / "rigscope", "baseline", *flags, env=os.environ | fake_gpus)
        (run,) = http("GET", f"http://{address}/api/v1/runs").json()["runs"]

    assert (run["kind"], run["status"]) == ("baseline", "ok")


@pytest.mark.timeout(600)
def test_the_exporter_and_every_command_work(installed, tmp_path, fake_ollama, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("RIGSCOPE_PUSH_URL", f"http://{address}")
    pdrun.make(tmp_path / "pd", 50, 0, 30, 2, "0.5.12", "kv_transfer", 0)
    (tmp_path / "server.json").write_text('{"model": "llama"}')
    (tmp_path / "suite.yml").write_text("benchmarks: [{kind: watch, options: {command: 'true'}}]")
    (tmp_path / "vllm.json").write_text(json.dumps(VLLM))
    exporter = [installed / "rigscope-exporter", f"--web.listen-address={address}"]

    with running(exporter, tmp_path / "log"), pacer(tmp_path) as server:
        assert "rigscope" in eventually(lambda: http("GET", f"http://{address}/").text)
        uses = {
            "baseline": "--seconds 0.1 --matrix-size 64 --repeats 2 --device cpu",
            "ollama": "--repeats 2",
            "serving": f"--url {server.url} --duration 0.2 --output-tokens 4 --warmup 0",
            "train": "",
            "burn": "",
            "check": f"--web.listen-address={address} --fail-on never",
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
            "import": "vllm.json",
            "tune": "--help",
            "usage": "--help",
            "completion": "zsh",
        }
        assert uses.keys() == COMMANDS.keys()
        said = call(installed / "python", "-c", RUN_ALL, installed / "rigscope", json.dumps(uses))
        # PyTorch is too large to install twice. The wheel's own packages still come first.
        (site,) = installed.parent.glob("lib/*/site-packages")
        (site / "torch.pth").write_text(str(metadata.distribution("torch").locate_file("")))
        call(installed / "rigscope", *"train --model dqn --epochs 1 --steps-per-epoch 5".split())
        pushed = http("GET", f"http://{address}/api/v1/runs").json()["runs"]

    assert "every command ran" in said
    assert "[train]" in said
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
    for name in ("exporter", "bench_runner"):  # a user's own modules, beside their script
        (tmp_path / f"{name}.py").write_text("raise SystemExit('this file is not rigscope')")
    (tmp_path / "script.py").write_text("from rigscope import GPUMonitor, announce, measure")
    call(installed / "python", "script.py")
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
