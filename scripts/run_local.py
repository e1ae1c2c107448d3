"""`make run`: the exporter, Prometheus if it is installed, and a first result, without Docker."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from rigscope.servers.ollama.address import server_url
from rigscope.servers.ollama.client import Client, OllamaError
from rigscope.system import interrupts
from rigscope_exporter.common.addresses import join_host_port
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.values import listen_address
from rigscope_exporter.config.options import load_config

_REPOSITORY = Path(__file__).resolve().parent.parent
_COMMANDS = Path(sys.executable).parent
_START_SECONDS = 30


def main() -> int:
    interrupts.install()
    try:
        with ExitStack() as servers:
            return _run(servers)
    except UsageError as error:
        print(f"make run: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 0


def _run(servers: ExitStack) -> int:
    config = load_config([], os.environ)
    host, port = config.web_listen_address
    address = (host or "127.0.0.1", port)
    if _answers(address):
        raise UsageError(
            f"Port {port} is taken, perhaps by `make up`. "
            "Stop that program, or set RIGSCOPE_WEB_LISTEN_ADDRESS."
        )
    exporter = _start(servers, [str(_COMMANDS / "rigscope-exporter"), "--log.level=warn"], address)
    url = f"http://{join_host_port(*address)}"
    places = {"Results and probes": f"{url}/", "Metrics": f"{url}/metrics"}
    places["Prometheus"] = _start_prometheus(servers, Path(config.data_dir), address)

    _benchmark("baseline", url)
    if _ollama_answers():
        _benchmark("ollama", url)
    else:
        print("\nNo Ollama server was found, so no model was measured.")
    places["Choose a model"] = f"{os.path.relpath(_COMMANDS / 'rigscope')} recommend"
    places["More benchmarks"] = f"{os.path.relpath(_COMMANDS / 'rigscope')} --help"
    places["Dashboards"] = "make up (needs Docker)"
    print("", *(f"{name:20}{place}" for name, place in places.items()), sep="\n")
    print("\nRunning until Ctrl-C.", flush=True)
    return exporter.wait()


def _start_prometheus(servers: ExitStack, data_dir: Path, exporter: tuple[str, int]) -> str:
    """Returns the URL of Prometheus, or the reason why it was not started."""
    path = f"{os.environ.get('PATH', '')}{os.pathsep}{_REPOSITORY}/.servers/prometheus/usr/bin"
    program = shutil.which("prometheus", path=path)
    if program is None:
        return "not installed"
    listen = os.environ.get("PROMETHEUS_ADDRESS", "127.0.0.1:9090")
    if _answers(listen_address(listen)):
        return f"not started: {listen} is taken (set PROMETHEUS_ADDRESS)"
    folder = data_dir / "prometheus"
    (folder / "targets").mkdir(parents=True, exist_ok=True)
    shutil.copy(_REPOSITORY / "prometheus/prometheus.yml", folder)
    shutil.copytree(_REPOSITORY / "prometheus/rules", folder / "rules", dirs_exist_ok=True)
    (folder / "alertmanagers").mkdir(exist_ok=True)
    (folder / "targets/local.yml").write_text(f'- targets: ["{join_host_port(*exporter)}"]\n')
    flags = [
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={listen}",
        "--log.level=error",
    ]
    try:
        _start(servers, [program, *flags], listen_address(listen))
    except UsageError as error:
        return str(error)
    return f"http://{listen}/"


def _start(
    servers: ExitStack, command: list[str], address: tuple[str, int]
) -> subprocess.Popen[bytes]:
    # In its own session, so it survives Ctrl-C and an interrupted run can still be pushed.
    process = servers.enter_context(subprocess.Popen(command, start_new_session=True))
    servers.callback(process.terminate)
    deadline = time.monotonic() + _START_SECONDS
    while not _answers(address):
        if process.poll() is not None or time.monotonic() > deadline:
            raise UsageError(f"{Path(command[0]).name} did not start; its own message is above.")
        time.sleep(0.1)
    return process


def _answers(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, timeout=1).close()
    except OSError:
        return False
    return True


def _ollama_answers() -> bool:
    try:
        with Client(server_url(os.environ.get("OLLAMA_HOST", "")), timeout_seconds=5) as client:
            client.version()
    except (OllamaError, UsageError):
        return False
    return True


def _benchmark(command: str, url: str) -> None:
    print(f"\n$ rigscope {command}", flush=True)
    with subprocess.Popen([_COMMANDS / "rigscope", command, "--push", url]) as process:
        try:
            process.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)  # after Ctrl-C it has had the same signal, and is saving its run
            process.terminate()
            process.wait()
            raise


if __name__ == "__main__":
    sys.exit(main())
