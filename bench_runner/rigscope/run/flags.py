"""The flags that commands share."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rigscope.servers import environment
from rigscope_exporter.common import values
from rigscope_exporter.config.options import default_data_dir
from rigscope_exporter.probes.base import ProbeSettings


def path(text: str) -> Path:
    return Path(text).expanduser()


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    """Those of every command that makes runs."""
    add_json(parser)
    add_data_dir(parser)
    add_push(parser)
    label = flag_type(values.label)
    parser.add_argument("--no-push", action="store_true", help="Keep the runs on disk only.")
    parser.add_argument("--name", type=label, help="The subject to record.")
    parser.add_argument("--variant", type=label, help="Names this set-up, such as tp8.")
    add_pairs(parser, "--tag", "Recorded with each run.")
    parser.add_argument(
        "--group", type=label, metavar="ID", help="Marks runs that belong together."
    )


def add_from(parser: argparse.ArgumentParser, more_help: str) -> None:
    help_text = f"Data folders, exports, files of records or exporters' URLs. {more_help}"
    parser.add_argument(
        "--from", dest="sources", nargs="+", action="extend", metavar="DATA", help=help_text
    )


def add_token_env(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--token-env",
        metavar="NAME",
        help="The variable that holds the token of the exporters to read from. RIGSCOPE_TOKEN "
        "goes only to the push address.",
    )


def add_anonymous(parser: argparse.ArgumentParser) -> None:
    help_text = "Leave out host and user names, serials, UUIDs, addresses and paths, for sharing."
    parser.add_argument("--anonymous", action="store_true", help=help_text)


def push_url(options: argparse.Namespace) -> str | None:
    return None if options.no_push else environment.push_url(options.push)


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir",
        type=path,
        default=default_data_dir(os.environ),
        metavar="DIR",
        help="Where runs are kept (RIGSCOPE_DATA_DIR). Default: %(default)s",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print only an array of records.")


def add_push(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--push",
        metavar="URL",
        help=f"The exporter. Default: RIGSCOPE_PUSH_URL, else {environment.DEFAULT_PUSH_URL}",
    )


def add_hostname(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hostname",
        type=flag_type(values.label),
        metavar="NAME",
        help="The name of the machine measured. RIGSCOPE_HOSTNAME names this one.",
    )


def add_machine(parser: argparse.ArgumentParser) -> None:
    add_hostname(parser)
    for name, what in {"sysfs": "/sys", "procfs": "/proc", "rootfs": "/"}.items():
        variable = f"RIGSCOPE_PATH_{name.upper()}"
        parser.add_argument(
            f"--path.{name}",
            dest=name,
            type=flag_type(values.folder),
            default=os.environ.get(variable) or None,
            metavar="DIR",
            help=f"Where the host's {what} is mounted ({variable}).",
        )


def probe_settings(options: argparse.Namespace) -> ProbeSettings:
    paths = {name: root for name in ("sysfs", "procfs", "rootfs") if (root := vars(options)[name])}
    return ProbeSettings(
        hostname=environment.hostname(options.hostname), state_dir=str(options.data_dir), **paths
    )


def add_pairs(parser: Any, flag: str, help_text: str) -> None:
    def pair(text: str) -> tuple[str, str]:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise ValueError("KEY=VALUE")
        return values.label(key), values.label(value)

    how: dict[str, Any] = {"type": flag_type(pair), "action": "append", "metavar": "KEY=VALUE"}
    parser.add_argument(flag, help=f"{help_text} May be repeated.", **how)


def flag_type(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Lets argparse use a parser from `rigscope_exporter.common.values`."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"must be {error}, not {text[:80]!r}") from None

    return convert
