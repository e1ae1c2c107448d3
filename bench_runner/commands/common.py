"""The flags that commands share."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench_runner.output.push import exporter_url
from exporter import DEFAULT_ADDRESS
from exporter.config import default_data_dir
from exporter.errors import UsageError

DEFAULT_PUSH_URL = f"http://{DEFAULT_ADDRESS}"


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir",
        type=lambda text: Path(text).expanduser(),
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
        help=f"The exporter to send runs to (RIGSCOPE_PUSH_URL). Default: {DEFAULT_PUSH_URL}",
    )


def push_url(options: argparse.Namespace) -> str:
    return exporter_url(options.push or os.environ.get("RIGSCOPE_PUSH_URL") or DEFAULT_PUSH_URL)


def token() -> str:
    text = os.environ.get("RIGSCOPE_TOKEN", "").strip()
    if not text.isprintable():
        raise UsageError("RIGSCOPE_TOKEN holds a line break or control character. Remove it.")
    return text


def flag_type(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Lets argparse use a parser from `exporter.config_values`."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"must be {error}, not {text[:80]!r}") from None

    return convert
