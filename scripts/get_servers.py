"""Fetches the real programs and the model that the tests use into `.servers/`.

Name programs as arguments to fetch only those. Programs that are already on PATH are skipped.
If a program cannot be fetched, that is reported, and its tests are skipped.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

SERVERS = Path(__file__).resolve().parent.parent / ".servers"
MODEL_DIR = SERVERS / "smol"
DEBIAN_ROOT = SERVERS / "prometheus"
SLURM_ROOT = SERVERS / "slurm"

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PROGRAM_DIRS = ("prometheus/usr/bin", "ollama/bin", "compose/bin", "llama/bin", "kubernetes/bin")


def find_program(name: str) -> str | None:
    folders = [*(str(SERVERS / folder) for folder in _PROGRAM_DIRS), os.environ.get("PATH", "")]
    names = (name, f"prometheus-{name}")  # as Debian calls Alertmanager
    return next(filter(None, (shutil.which(n, path=os.pathsep.join(folders)) for n in names)), None)


def find_browser() -> str | None:
    return next(filter(None, map(find_program, ("google-chrome", "chromium"))), None)


def has_model() -> bool:
    return (MODEL_DIR / "model.safetensors").exists()


def has_slurm() -> bool:
    return (SLURM_ROOT / "usr/bin/sbatch").exists()


def _get_from_debian(root: Path, packages: Sequence[str], if_there: Sequence[str] = ()) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Package lists of its own: the system's may be missing, and updating them takes root.
        Path(folder, "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
        _call([*apt, "update"], folder)
        _call([*apt, "download", *packages], folder)
        for name in if_there:
            subprocess.run([*apt, "download", name], cwd=folder, capture_output=True, check=False)
        for file in Path(folder).glob("*.deb"):
            _call(["dpkg", "-x", str(file), str(root)])


def _get_alertmanager() -> None:
    """Debian's build wants its templates in /usr/share. Our copy looks under its working folder."""
    _get_from_debian(DEBIAN_ROOT, ["prometheus-alertmanager"])
    program = DEBIAN_ROOT / "usr/bin/prometheus-alertmanager"
    place = b"share/prometheus/alertmanager"
    program.write_bytes(program.read_bytes().replace(b"/usr/" + place, b"usr//" + place))


def _get_slurm() -> None:
    """Unpacked and not installed, because installing these packages would start their daemons."""
    packages = ["slurm-client", "slurmctld", "slurmd", "slurm-wlm-basic-plugins", "munge"]
    libraries = ["libmunge2", "libhwloc15", "liblua5.1-0"]
    _get_from_debian(SLURM_ROOT, packages, if_there=libraries)


def _get_from_conda_forge(folder: str, *packages: str) -> None:
    tool = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if tool is None:
        raise FileNotFoundError("it comes from conda-forge, so install micromamba")
    shutil.rmtree(SERVERS / folder, ignore_errors=True)
    channel = ["--override-channels", "-c", "conda-forge"]
    _call([tool, "create", "-q", "-y", "-p", str(SERVERS / folder), *channel, *packages])


def _install(package: str) -> None:
    """Installs a program that needs many system libraries. This needs root, as in CI."""
    if os.geteuid():
        raise PermissionError(f"install the package {package}")
    _call(["apt-get", "-qq", "update"])
    _call(["apt-get", "-qq", "-y", "--no-install-recommends", "install", package])


def _get_model() -> None:
    draft = MODEL_DIR.with_suffix(".partial")
    files = ["--include", "*.json", "--include", "model.safetensors"]
    _call(
        [
            str(Path(sys.executable).with_name("hf")),
            "download",
            _MODEL,
            "--local-dir",
            str(draft),
            *files,
        ]
    )
    shutil.rmtree(MODEL_DIR, ignore_errors=True)
    draft.rename(MODEL_DIR)


def _call(command: list[str], folder: str | None = None) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise OSError(f"{command[0]} failed: {done.stderr.strip()[-500:]}")


def main() -> None:
    wanted: dict[str, tuple[object, Callable[[], None]]] = {
        "Prometheus": (
            find_program("prometheus") and find_program("promtool"),
            # Later releases of Debian and Ubuntu have promtool in a package of its own.
            lambda: _get_from_debian(DEBIAN_ROOT, ["prometheus"], if_there=["promtool"]),
        ),
        "Alertmanager": (find_program("alertmanager"), _get_alertmanager),
        "Kubernetes": (
            all(map(find_program, ("kube-apiserver", "kubectl", "etcd", "helm"))),
            lambda: _get_from_conda_forge(
                "kubernetes", "kubernetes-server", "kubernetes-client", "etcd", "kubernetes-helm"
            ),
        ),
        "systemd-analyze": (find_program("systemd-analyze"), lambda: _install("systemd")),
        "Ollama": (
            find_program("ollama"),
            lambda: _get_from_conda_forge("ollama", "ollama=0.24.0=cpu*"),
        ),
        "llama-server": (
            find_program("llama-server"),
            lambda: _get_from_conda_forge("llama", "llama.cpp=9222=cpu*"),
        ),
        "Docker Compose": (
            find_program("docker-compose"),
            lambda: _get_from_conda_forge("compose", "docker-compose"),
        ),
        "Slurm": (has_slurm(), _get_slurm),
        "Chromium": (find_browser(), lambda: _install("chromium")),
        _MODEL: (has_model(), _get_model),
    }
    SERVERS.mkdir(exist_ok=True)
    for name, (present, get) in wanted.items():
        if not present and name in (sys.argv[1:] or wanted):
            print(f"Getting {name}", flush=True)
            try:
                get()
            except OSError as error:
                print(f"Could not get {name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
