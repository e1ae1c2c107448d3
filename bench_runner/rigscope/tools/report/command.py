"""`rigscope report`."""

import argparse
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from rigscope.results.anonymous.anonymiser import Anonymiser
from rigscope.results.folders import Found
from rigscope.results.sources import HELP, Sources, merged
from rigscope.run import flags
from rigscope.servers import environment
from rigscope.system.exits import EXIT_OK
from rigscope.system.files import has_content, write_output
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope.tools.report.naming import set_up
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted

_LATEST_RUNS, _MOST_RUNS = 50, 2000
_ENDING = re.compile(rb"<footer>Made by rigscope [^<]*</footer>\s*(</\w+>\s*)*$")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="*",
        metavar="RUNS",
        help=f"Each is {HELP}. Default: the latest {_LATEST_RUNS}",
    )
    parser.add_argument(
        "--output",
        required=True,
        type=flags.path,
        metavar="FILE.html",
        help="Where the page goes.",
    )
    parser.add_argument(
        "--title",
        type=flags.flag_type(values.label),
        default="Benchmark report",
        help="Default: %(default)s",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace a file that rigscope did not write."
    )
    filters.configure(parser)
    flags.add_anonymous(parser)
    flags.add_token_env(parser)
    flags.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    if options.output.suffix.lower() not in {".html", ".htm"}:
        raise UsageError("--output must end in .html.")
    if has_content(options.output) and not (options.overwrite or _is_report(options.output)):
        raise UsageError(
            f"{options.output} exists, and is not a report that rigscope wrote. "
            "Choose another --output, or add --overwrite."
        )
    terminal = Terminal()
    sources = Sources(options.data_dir, terminal.warn, options.token_env)
    sides = {text: sources.select([text]) for text in options.runs} or {"": sources.local}
    sides = {
        text: [run for run in runs if filters.is_wanted(run.record, options)]
        for text, runs in sides.items()
    }
    runs = _kept_apart(sides)[None if options.runs else -_LATEST_RUNS :]
    if not runs:
        cure = (
            "Loosen the filters."
            if options.runs or sources.local
            else "`rigscope baseline` makes one."
        )
        raise UsageError(f"There are no runs to report on. {cure}")
    if len(runs) > _MOST_RUNS:
        raise UsageError(
            f"That is {len(runs):,} runs, and a page takes {_MOST_RUNS:,}. Choose fewer."
        )
    from rigscope.tools.report.page import render  # noqa: PLC0415 - matplotlib is slow to load

    cases = {run.record.case_key[1:4] for run in runs}  # only their history is drawn
    hosts = {run.record.hostname for run in runs}  # a page names no host that was not chosen
    pool = merged(
        run
        for run in (*runs, *sources.local)
        if run.record.case_key[1:4] in cases and run.record.hostname in hosts
    )
    if options.anonymous:
        records = (run.record for run in pool)
        anonymiser = Anonymiser(records, options.data_dir, environment.own_names())
        runs, pool = _anonymous(runs, anonymiser), _anonymous(pool, anonymiser)
    page = render(options.title, runs, [run.record for run in pool])
    write_output(options.output, page.encode(errors="replace"))
    terminal.note(f"Wrote {counted(len(runs), 'run')} to {options.output}.")
    if options.anonymous and anonymiser.model_names:
        terminal.note(f"It names these models: {', '.join(anonymiser.model_names)}.")
    return EXIT_OK


def _is_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 256))
            return bool(_ENDING.search(file.read()))
    except OSError:
        return False


def _anonymous(runs: Sequence[Found], anonymiser: Anonymiser) -> list[Found]:
    """Without their folders, whose telemetry names the hosts. A number stands for their tags."""
    tags = [str(sorted((run.record.tags or {}).items())) for run in runs]
    numbers = {text: str(number) for number, text in enumerate(dict.fromkeys(tags), 1)}
    return [
        Found(_tagged(anonymiser.record(run.record), "set", numbers[text]))
        for run, text in zip(runs, tags, strict=True)
    ]


def _kept_apart(sides: dict[str, list[Found]]) -> list[Found]:
    """Two sources of one case are a before and an after, and no repeats to be averaged."""
    several = [
        text for text, runs in sides.items() if len(runs) > 1 or any(not run.folder for run in runs)
    ]
    set_ups = [{(run.record.case, *set_up(run.record)) for run in sides[text]} for text in several]
    if sum(map(len, set_ups)) > len(set().union(*set_ups)):
        for text in several:
            sides[text] = [
                run._replace(record=_tagged(run.record, "from", text)) for run in sides[text]
            ]
    return merged(itertools.chain(*sides.values()))


def _tagged(record: Record, key: str, value: str) -> Record:
    return msgspec.structs.replace(record, tags=(record.tags or {}) | {key: value})
