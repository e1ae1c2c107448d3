"""The options that every benchmark has, whatever it measures."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from rigscope.run.gates import EXAMPLES, Gate, parse_gate
from rigscope.run.settings import Option, Settings, fields
from rigscope.servers import environment
from rigscope.servers.exporters import exporter_url
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.config.options import (
    CONFIG_FILE,
    NODE_OPTIONS,
    default_data_dir,
    node_config,
)
from rigscope_exporter.probes.base import ProbeSettings

NEVER = "never"

_TELEMETRY, _NODE = "telemetry and gates", "the exporter's settings for this node"


def parse_path(text: str) -> Path:
    return Path(text).expanduser()


def parse_pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ValueError("KEY=VALUE")
    return values.label(key), values.label(value)


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _gate(text: str) -> Gate:
    name, _, limit = text.partition("=")
    try:
        return parse_gate(name, limit)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _node_setting(name: str, metavar: str) -> Option:
    """One of the exporter's settings. Its variable and its configuration file count too."""
    (setting,) = (option for option in (CONFIG_FILE, *NODE_OPTIONS) if option.name == name)

    def checked(text: str) -> str:
        setting.parse(text)
        return text

    help_text = f"{setting.help.removesuffix('.')} ({setting.variable})."
    return Option(help_text, metavar, flag=name, parse=checked, group=_NODE)


# fmt: off
class RunOptions(Settings, frozen=True, kw_only=True):
    json: Annotated[bool, Option("Print only a JSON array of records.")] = False
    data_dir: Annotated[
        Path, Option("Where runs are stored (RIGSCOPE_DATA_DIR).", "DIR", parse=parse_path)
    ] = msgspec.field(default_factory=lambda: Path(default_data_dir(os.environ)))
    push: Annotated[
        str | None,
        Option("The exporter to push results to. Default: RIGSCOPE_PUSH_URL, else "
               f"{environment.DEFAULT_PUSH_URL}", "URL"),
    ] = None
    no_push: Annotated[bool, Option("Keep the runs on disk only.")] = False
    name: Annotated[
        str | None,
        Option("The subject to record, in place of the model's or device's name.", "NAME",
               parse=values.label),
    ] = None
    variant: Annotated[
        str | None, Option("A name for this set-up, such as tp8.", "NAME", parse=values.label)
    ] = None
    tag: Annotated[
        tuple[tuple[str, str], ...], Option("A tag to record with each run.", "KEY=VALUE",
                                            parse=parse_pair)
    ] = ()
    group: Annotated[
        str | None, Option("Marks runs that belong together.", "ID", parse=values.label)
    ] = None
    hostname: Annotated[
        str | None,
        Option("The name of the machine measured. RIGSCOPE_HOSTNAME names only this machine.",
               "NAME", parse=values.label),
    ] = None
    config_file: Annotated[str | None, _node_setting("config.file", "FILE")] = None
    path_sysfs: Annotated[str | None, _node_setting("path.sysfs", "DIR")] = None
    path_procfs: Annotated[str | None, _node_setting("path.procfs", "DIR")] = None
    path_rootfs: Annotated[str | None, _node_setting("path.rootfs", "DIR")] = None
    path_kmsg: Annotated[str | None, _node_setting("path.kmsg", "FILE")] = None
    health_path: Annotated[str | None, _node_setting("health.path", "DIR")] = None
    expect_gpus: Annotated[str | None, _node_setting("expect.gpus", "N")] = None
    expect_hca_ports: Annotated[str | None, _node_setting("expect.hca-ports", "N")] = None
    expect_hca_rate_gbps: Annotated[str | None, _node_setting("expect.hca-rate-gbps", "N")] = None
    collector_hca_device_include: Annotated[
        str | None, _node_setting("collector.hca.device-include", "REGEX")
    ] = None
    collector_hca_device_exclude: Annotated[
        str | None, _node_setting("collector.hca.device-exclude", "REGEX")
    ] = None
    interval: Annotated[
        float,
        Option("Seconds between samples of the hardware.", "S", parse=values.seconds(0.05, 3600),
               group=_TELEMETRY),
    ] = 1.0
    gpus: Annotated[
        tuple[str, ...] | None,
        Option("The workload's GPUs, as indexes or UUIDs.", "LIST", parse=_words, group=_TELEMETRY),
    ] = None
    telemetry_from: Annotated[
        tuple[str, ...],
        Option("Also read this node's exporter.", "URL", parse=exporter_url, group=_TELEMETRY),
    ] = ()
    token_env: Annotated[
        str | None,
        Option("The variable that holds the token of the exporters to read from. RIGSCOPE_TOKEN "
               "goes only to the push address.", "NAME"),
    ] = None
    gates: Annotated[
        tuple[Gate, ...],
        Option(f"A gate, such as {', '.join(EXAMPLES)}.", "NAME=VALUE", flag="assert", parse=_gate,
               group=_TELEMETRY),
    ] = ()
    fail_on: Annotated[
        tuple[Sequence[str], ...],
        Option(f"Exit 1 on this finding. With `{NEVER}`, gates only report.", "CODE", parse=_words,
               group=_TELEMETRY),
    ] = ()
    debug: Annotated[bool, Option("Show tracebacks.")] = False
# fmt: on

    @property
    def push_url(self) -> str | None:
        return None if self.no_push else environment.push_url(self.push)

    @property
    def forbidden_findings(self) -> list[str]:
        return [code for codes in self.fail_on for code in codes if code != NEVER]

    @property
    def only_reports(self) -> bool:
        """Whether a missed gate or objective leaves the exit status at 0."""
        return any(NEVER in codes for codes in self.fail_on)

    def node_tokens(self) -> dict[str, str]:
        """The URL of each other exporter to read, with the token that it may be sent."""
        return {
            url: environment.token_for(url, environment.push_url(self.push), self.token_env)
            for url in self.telemetry_from
        }

    def probe_settings(self) -> ProbeSettings:
        given = {field.name: getattr(self, field.name) for field in NODE_FIELDS}
        config = node_config(os.environ, given | {"hostname": self.hostname})
        return msgspec.structs.replace(
            config.probe_settings(), state_dir=str(self.data_dir), interval_seconds=self.interval
        )


NODE_FIELDS = tuple(field for field in fields(RunOptions) if field.option.group == _NODE)
