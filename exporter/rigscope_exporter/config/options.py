"""The exporter's settings. One table gives the flags, the variables and the file's keys."""

import argparse
import difflib
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import platformdirs

from rigscope_exporter import DEFAULT_ADDRESS, __version__
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.common.waits import Waits
from rigscope_exporter.config.file import read_config_file
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.registry import PROBES


class Option(NamedTuple):
    name: str
    parse: Callable[[str], Any]
    default: str
    help: str

    @property
    def field(self) -> str:
        return self.name.replace(".", "_").replace("-", "_").lower()

    @property
    def variable(self) -> str:
        return f"RIGSCOPE_{self.field.upper()}"


_SERVICE_DATA_DIR = Path("/var/lib/rigscope-exporter")
CONFIG_FILE = Option("config.file", str, "", "A YAML file with any of these settings.")

# fmt: off
OPTIONS = (
    Option("web.listen-address", values.listen_address, DEFAULT_ADDRESS,
           "The address and port to listen on. `:24835` listens on every address."),
    Option("web.published-address", str, "",
           "In a container: the host address on which the port is published."),
    Option("web.config.file", str, "", "A YAML file that turns on TLS or basic authentication."),
    Option("storage.path", str, "",
           "The folder of the results store. By default it is in the user's data folder."),
    Option("sample.interval", values.seconds(0.05, 3600), "1", "Seconds between readings."),
    Option("hostname", values.label, "", "The host name to report. By default, the system's name."),
    Option("path.sysfs", values.folder, "/sys", "Where the host's sysfs is mounted."),
    Option("path.procfs", values.folder, "/proc", "Where the host's procfs is mounted."),
    Option("path.rootfs", values.folder, "/", "Where the host's root filesystem is mounted."),
    Option("path.kmsg", str, "/dev/kmsg", "The kernel log's device, or a file in its format."),
    Option("path.allocations", str, "",
           "The folder in which a scheduler says who holds each GPU. "
           "By default, the host's /run/rigscope/allocations."),
    Option("health.path", str, "",
           "The folder in which critical health events are stored. By default, the data folder."),
    Option("results.max-cases", values.number(int, 0, 100_000), "500",
           "How many of the latest benchmark cases appear in /metrics."),
    Option("results.max-runs", values.number(int, 0, 100_000), "200",
           "How many of the latest runs appear in /metrics."),
    Option("deployments.expire-seconds", values.seconds(0, 10**9), "86400",
           "Remove a deployment that has sent nothing for this many seconds, "
           "and has missed three heartbeats."),
    Option("expect.gpus", values.number(int, 0, 1024), "", "How many GPUs the node should have."),
    Option("expect.hca-ports", values.number(int, 0, 1024), "",
           "How many active RDMA ports the node should have."),
    Option("expect.hca-rate-gbps", values.number(float, 1, 100_000), "",
           "The link rate that the RDMA ports should have, in Gb/s."),
    Option("collector.hca.device-include", values.pattern, ".*",
           "Read only the adapters whose whole name matches this regular expression."),
    Option("collector.hca.device-exclude", values.pattern, "",
           "Do not read the adapters whose whole name matches this regular expression."),
    Option("log.level", values.log_level, "info", "How much to log: debug, info, warn or error."),
    *(Option(f"no-collector.{name}", values.switch, "false", f"Turn the {name} probe off.")
      for name in PROBES),
    Option("no-collector.gpu-processes", values.switch, "false",
           "Do not report which users and processes use the GPUs."),
)
# fmt: on

# The settings that `rigscope check` and the benchmarks share with the exporter.
_NODE_PREFIXES = ("hostname", "path.", "health.", "expect.", "collector.", "no-collector")
NODE_OPTIONS = tuple(
    option
    for option in OPTIONS
    if option.name.startswith(_NODE_PREFIXES) and option.name != "path.allocations"
)


class Config(msgspec.Struct, frozen=True, kw_only=True):
    web_listen_address: tuple[str, int]
    web_published_address: str
    web_config_file: str
    storage_path: str
    sample_interval: float
    hostname: str
    path_sysfs: str
    path_procfs: str
    path_rootfs: str
    path_kmsg: str
    path_allocations: str
    health_path: str
    results_max_cases: int
    results_max_runs: int
    deployments_expire_seconds: float
    expect_gpus: int | None = None
    expect_hca_ports: int | None = None
    expect_hca_rate_gbps: float | None = None
    collector_hca_device_include: str
    collector_hca_device_exclude: str
    no_collector_gpu_processes: bool
    log_level: int
    disabled_probes: tuple[str, ...]
    data_dir: str
    token: str
    waits: Waits = Waits()  # not a setting: only tests change it

    @property
    def enabled_probes(self) -> list[str]:
        return [name for name in PROBES if name not in self.disabled_probes]

    def probe_settings(self) -> ProbeSettings:
        return ProbeSettings(
            sysfs=self.path_sysfs,
            procfs=self.path_procfs,
            rootfs=self.path_rootfs,
            kmsg=self.path_kmsg,
            hostname=self.hostname,
            health_dir=self.health_path,
            state_dir=self.data_dir,
            interval_seconds=self.sample_interval,
            gpu_processes=not self.no_collector_gpu_processes,
            hca_include=self.collector_hca_device_include,
            hca_exclude=self.collector_hca_device_exclude,
            disabled_probes=self.disabled_probes,
            expect_gpus=self.expect_gpus,
            expect_hca_ports=self.expect_hca_ports,
            expect_hca_rate_gbps=self.expect_hca_rate_gbps,
            waits=self.waits,
        )


def default_data_dir(environ: Mapping[str, str]) -> Path:
    given = environ.get("RIGSCOPE_DATA_DIR")
    return Path(given).expanduser() if given else platformdirs.user_data_path("rigscope")


def load_config(arguments: Sequence[str], environ: Mapping[str, str]) -> Config:
    """A flag overrides an environment variable, which overrides the file."""
    parsed, unknown = _parser().parse_known_args(arguments)
    for word in unknown:
        hint = did_you_mean(word.partition("=")[0], (f"--{option.name}" for option in OPTIONS))
        raise UsageError(f"{word.partition('=')[0]} is not a known option.{hint or ' See --help.'}")
    return _config(vars(parsed), environ, OPTIONS)


def node_config(environ: Mapping[str, str], overrides: Mapping[str, str | None] = {}) -> Config:
    """The settings for a command that reads this node without serving it.

    `overrides` holds the text of flags, by `Option.field`; None means that a flag was not given.
    Only NODE_OPTIONS are read, so a mistake in a setting of the web server stops no benchmark.
    """
    return _config(overrides, environ, NODE_OPTIONS)


def _config(
    flags: Mapping[str, str | None], environ: Mapping[str, str], options: Sequence[Option]
) -> Config:
    path = flags.get(CONFIG_FILE.field) or environ.get(CONFIG_FILE.variable)
    in_file = _file_settings(Path(path)) if path else {}
    found: dict[str, Any] = {option.field: _parse_default(option) for option in OPTIONS}
    for option in options:
        places = (
            (f"--{option.name}", flags.get(option.field)),
            (option.variable, environ.get(option.variable) or None),
            (f"{option.name} in {path}", in_file.get(option.field)),
        )
        place, text = next(((p, t) for p, t in places if t is not None), ("", option.default))
        try:
            found[option.field] = option.parse(text) if place else _parse_default(option)
        except ValueError as error:
            raise UsageError(f"{place} is {text!r}, but must be {error}.") from None
    data_dir = default_data_dir(environ)
    found["hostname"] = found["hostname"] or socket.gethostname()
    found["storage_path"] = str(Path(found["storage_path"] or data_dir / "store").expanduser())
    found["health_path"] = str(Path(found["health_path"] or _health_dir(environ)).expanduser())
    default_allocations = Path(found["path_rootfs"], "run/rigscope/allocations")
    found["path_allocations"] = found["path_allocations"] or str(default_allocations)
    disabled = tuple(name for name in PROBES if found.pop(f"no_collector_{name}".replace("-", "_")))
    token = environ.get("RIGSCOPE_TOKEN", "").strip()
    return Config(**found, disabled_probes=disabled, data_dir=str(data_dir), token=token)


def _health_dir(environ: Mapping[str, str]) -> Path:
    """Root's commands share the events of the exporter that runs as a systemd service."""
    if not environ.get("RIGSCOPE_DATA_DIR") and os.access(_SERVICE_DATA_DIR, os.W_OK):
        return _SERVICE_DATA_DIR
    return default_data_dir(environ)


def mistyped_variables(environ: Mapping[str, str]) -> Iterator[str]:
    """Warns only of near matches, as the runner and Kubernetes set RIGSCOPE_ variables too."""
    known = [option.variable for option in (CONFIG_FILE, *OPTIONS)] + ["RIGSCOPE_TOKEN"]
    for name in sorted(environ.keys() - known):
        for meant in difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.92):
            yield f"{name} is not a setting, so it is ignored. Did you mean {meant}?"


def _parse_default(option: Option) -> Any:
    if not option.default:
        return None if option.name.startswith("expect.") else ""
    # macOS has no /sys or /proc, so a missing default folder is not an error.
    return option.default if option.parse is values.folder else option.parse(option.default)


def _file_settings(path: Path) -> dict[str, str]:
    fields = {option.field for option in OPTIONS}
    settings = {}
    for key, text in read_config_file(path).items():
        field = CONFIG_FILE._replace(name=key).field
        if not text:  # such as a section with all its lines commented out
            continue
        if field not in fields:
            hint = did_you_mean(key.lower(), (option.name for option in OPTIONS))
            raise UsageError(f"{path}: there is no setting {key}.{hint or ' See --help.'}")
        if field in settings:
            raise UsageError(f"{path}: {key} is set twice. Keep one.")
        settings[field] = text
    return settings


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rigscope-exporter",
        usage="%(prog)s [options]",
        description="Publishes GPU, RDMA adapter and host metrics, and benchmark results.",
        epilog="Each flag has an environment variable: for --log.level, it is RIGSCOPE_LOG_LEVEL. "
        "RIGSCOPE_TOKEN sets a bearer token for the runs API.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    for option in (CONFIG_FILE, *OPTIONS):
        how: dict[str, Any] = {"metavar": "VALUE", "help": option.help}
        if option.parse is values.switch:
            how = {"action": "store_const", "const": "true", "help": option.help}
        elif option.default:
            how["help"] += f" Default: {option.default}"
        parser.add_argument(f"--{option.name}", dest=option.field, **how)
    return parser
