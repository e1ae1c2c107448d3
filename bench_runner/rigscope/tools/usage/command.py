"""`rigscope usage`."""

import argparse
import os
import re
import sys
from datetime import UTC, datetime, time, timedelta

from rigscope.run import flags
from rigscope.servers import environment
from rigscope.servers.urls import parse_url
from rigscope.system.dates import parse_local_moment
from rigscope.system.exits import EXIT_OK
from rigscope.terminal.console import Terminal
from rigscope.tools.usage import view
from rigscope.tools.usage.prometheus import Prometheus
from rigscope.tools.usage.totals import Period, Prices, read_usage
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError, did_you_mean

_URL_VARIABLE = "RIGSCOPE_PROMETHEUS_URL"
_DEFAULT_PORT = 9090
_DEFAULT_URL = f"http://127.0.0.1:{_DEFAULT_PORT}"
_LABELS = {
    "user": "user",
    "account": "account",
    "namespace": "workload_namespace",
    "workload_namespace": "workload_namespace",
    "node": "instance",
    "instance": "instance",
}
# A bare `m` means minutes, as it does in Prometheus.
_UNITS = {
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86_400,
    "w|weeks?": 7 * 86_400,
    "y|years?": 365 * 86_400,
}
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--prometheus",
        metavar="URL",
        help=f"The Prometheus that scrapes the exporters. Default: {_URL_VARIABLE}, or "
        f"{_DEFAULT_URL}",
    )
    add("--token-env", metavar="NAME", help="The variable that holds a bearer token for it.")
    add("--since", default="7d", metavar="WHEN", help="A date, or how long ago. Default: 7d")
    add("--until", metavar="WHEN", help="A date, which is included, or how long ago. Default: now")
    add(
        "--by",
        nargs="+",
        action="extend",
        metavar="WHAT",
        help="One or more of user, account, namespace and node. Default: user, account and "
        "namespace",
    )
    price = flags.flag_type(values.number(float, 0, 10**9))
    add("--price-per-gpu-hour", "--price", type=price, metavar="X", help="Adds a cost column.")
    add("--price-per-kwh", type=price, metavar="X", help="Adds the GPUs' energy to the cost.")
    output = parser.add_mutually_exclusive_group().add_argument
    output("--csv", action="store_true", help="Print CSV.")
    output("--json", action="store_true", help="Print one JSON object.")


def run(options: argparse.Namespace) -> int:
    terminal = Terminal()
    period, labels = _period(options.since, options.until), _labels(options.by)
    prices: Prices | None = Prices(options.price_per_gpu_hour, options.price_per_kwh)
    if prices == Prices(None, None):
        prices = None
    usage = read_usage(_prometheus(options), period, labels)
    if options.csv:
        view.write_csv(usage, prices, sys.stdout)
    elif options.json:
        terminal.show_json(view.as_json(usage, prices))
    else:
        terminal.show(view.report(usage, prices))
    for note in view.notes(usage):
        terminal.warn(note)
    return EXIT_OK


def _prometheus(options: argparse.Namespace) -> Prometheus:
    text = options.prometheus or os.environ.get(_URL_VARIABLE) or _DEFAULT_URL
    token = environment.token(options.token_env) if options.token_env else ""
    if options.token_env and not token:
        raise UsageError(f"--token-env names {options.token_env}, which is not set. Set it.")
    return Prometheus(parse_url(text, _DEFAULT_URL, default_port=_DEFAULT_PORT), token)


def _labels(given: list[str] | None) -> list[str]:
    names = " ".join(given or ()).lower().replace(",", " ").split()
    for name in names:
        if name not in _LABELS:
            hint = did_you_mean(name, _LABELS) or " Use user, account, namespace or node."
            raise UsageError(f"Usage is not counted by {name[:80]!r}.{hint}")
    return list(dict.fromkeys(_LABELS[name] for name in names or ("user", "account", "namespace")))


def _period(since: str, until: str | None) -> Period:
    now = datetime.now(UTC)
    start = _moment("--since", since, now, time.min)
    end = min(now, _moment("--until", until, now, time.max)) if until else now
    if start >= end:
        raise UsageError(
            f"The period {view.period_text(Period(start, end))} is empty. Give an earlier --since."
        )
    return Period(start, end)


def _moment(flag: str, text: str, now: datetime, default_time: time) -> datetime:
    for unit, seconds in _UNITS.items():
        if match := re.fullmatch(rf"(\d{{1,9}}(?:\.\d+)?) ?(?:{unit})", text.strip().lower()):
            ago = min(float(match[1]) * seconds, (now - _EARLIEST).total_seconds())
            return now - timedelta(seconds=ago)
    try:
        return max(_EARLIEST, parse_local_moment(text, default_time))
    except ValueError:
        raise UsageError(
            f"{flag} must be a length of time like 7d or 12h, or a date like 2026-09-01, "
            f"not {text[:80]!r}."
        ) from None
