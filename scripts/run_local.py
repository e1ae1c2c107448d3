"""`make run`: the exporter, Prometheus if it is installed, and the first answers."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from rich.text import Text

from rigscope.system import interrupts
from rigscope.terminal.console import Terminal
from rigscope.terminal.tables import pairs
from rigscope_exporter.common.addresses import join_host_port
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.values import listen_address
from rigscope_exporter.config.options import load_config
from scripts import first_answers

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
    prometheus = _start_prometheus(servers, Path(config.data_dir), address)

    terminal = Terminal()
    summary = first_answers.answer(url, Path(config.data_dir), terminal)
    places = {
        "Exporter": f"{url}/",
        "Prometheus": prometheus,
        "Dashboards": "make up (needs Docker)",
        "More benchmarks": f"{os.path.relpath(first_answers.RIGSCOPE)} --help",
    }
    facts = {title: lines for title, lines in summary.items() if lines} | places
    terminal.show([Text("\nSummary", "bold"), pairs(facts), "\nRunning until Ctrl-C."])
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
    shutil.copy(_REPOSITORY / "prometheus/targets/servers.yml", folder / "targets")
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


if __name__ == "__main__":
    sys.exit(main())
