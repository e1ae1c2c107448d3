"""`rigscope report`."""

import argparse
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from rigscope.results.anonymous.anonymiser import Anonymiser
from rigscope.results.folders import FoundRun
from rigscope.results.sources import SOURCES_HELP, Sources, merge_runs
from rigscope.run import flags
from rigscope.run.options import parse_path
from rigscope.servers import environment
from rigscope.system.exits import EXIT_OK
from rigscope.system.files import has_content, write_output
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope.tools.report.naming import dataset_namer, setup_of
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.text import valid_text
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted

_LATEST_RUNS, _MOST_RUNS = 50, 2000
_ENDING = re.compile(rb"<footer>Made by rigscope [^<]*</footer>\s*(</\w+>\s*)*$")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="*",
        metavar="RUNS",
        help=f"Each is {SOURCES_HELP}. Default: the latest {_LATEST_RUNS}",
    )
    parser.add_argument(
        "--output",
        required=True,
        type=parse_path,
        metavar="FILE.html",
        help="The file to write.",
    )
    parser.add_argument(
        "--title",
        type=flags.flag_type(values.label),
        default="Benchmark report",
        help="The title of the page. Default: %(default)s",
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
    by_source = _read_sources(sources, options)
    runs = _select_runs(sources, by_source, options)
    # matplotlib and SciPy are slow to load.
    from rigscope.tools.compare.sides import names_subject  # noqa: PLC0415
    from rigscope.tools.report.changes import Sides  # noqa: PLC0415
    from rigscope.tools.report.page import render  # noqa: PLC0415

    run_ids, pool = [run.record.run_id for run in runs], _with_history(runs, sources)
    if options.anonymous:
        records = (run.record for run in pool)
        anonymiser = Anonymiser(records, options.data_dir, environment.own_names())
        runs, pool = _anonymous(runs, anonymiser), _anonymous(pool, anonymiser)
    name_datasets = dataset_namer(run.record for run in pool)
    runs = [run._replace(record=name_datasets(run.record)) for run in runs]
    sides = None
    if _are_two_sides(by_source):
        shown = {run_id: run.record for run_id, run in zip(run_ids, runs, strict=True)}
        given = [[run.record for run in own] for own in by_source.values()]
        base, new = ([shown[record.run_id] for record in own] for own in given)
        names = () if options.anonymous else _source_names(list(by_source))
        sides = Sides(base, new, names, all(map(names_subject, by_source, given)))
    page = render(options.title, runs, [name_datasets(run.record) for run in pool], sides)
    write_output(options.output, valid_text(page).encode())
    terminal.note(f"Wrote {counted(len(runs), 'run')} to {options.output}.")
    if options.anonymous and anonymiser.model_names:
        terminal.note(f"The page names these models: {', '.join(anonymiser.model_names)}.")
    return EXIT_OK


def _with_history(runs: Sequence[FoundRun], sources: Sources) -> list[FoundRun]:
    """Adds local runs of the same cases. A page names no host that was not chosen."""
    cases = {run.record.case_key[1:4] for run in runs}
    hosts = {run.record.hostname for run in runs}
    return merge_runs(
        run
        for run in (*runs, *sources.local)
        if run.record.case_key[1:4] in cases and run.record.hostname in hosts
    )


def _select_runs(
    sources: Sources, by_source: dict[str, list[FoundRun]], options: argparse.Namespace
) -> list[FoundRun]:
    if by_source:
        runs = _tag_by_source(by_source)
    else:
        runs = [run for run in sources.local if filters.is_wanted(run.record, options)]
        runs = runs[-_LATEST_RUNS:]
    if runs:
        return runs
    if options.runs or sources.local:
        raise UsageError("There are no runs to report on. Use fewer filters.")
    raise UsageError("There are no runs to report on. `rigscope baseline` creates one.")


def _read_sources(sources: Sources, options: argparse.Namespace) -> dict[str, list[FoundRun]]:
    """Stops reading as soon as there are too many runs for one page."""
    by_source: dict[str, list[FoundRun]] = {text: [] for text in options.runs}
    run_ids = set()
    for text, runs in by_source.items():
        for run in sources.stream(text):
            if filters.is_wanted(run.record, options):
                runs.append(run)
                run_ids.add(run.record.run_id)
            if len(run_ids) > _MOST_RUNS:
                raise UsageError(
                    f"A report can show {_MOST_RUNS:,} runs at most. "
                    "Choose fewer, for example with --since or --kind."
                )
    return {text: merge_runs(runs) for text, runs in by_source.items()}


def _is_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 256))
            return bool(_ENDING.search(file.read()))
    except OSError:
        return False


def _anonymous(runs: Sequence[FoundRun], anonymiser: Anonymiser) -> list[FoundRun]:
    """Drops the folders, whose telemetry names the hosts. Each set of tags becomes a number."""
    tags = [str(sorted((run.record.tags or {}).items())) for run in runs]
    numbers = {text: str(number) for number, text in enumerate(dict.fromkeys(tags), 1)}
    if len(numbers) == 1:
        return [FoundRun(anonymiser.record(run.record)) for run in runs]
    return [
        FoundRun(_tagged(anonymiser.record(run.record), "set", numbers[text]))
        for run, text in zip(runs, tags, strict=True)
    ]


def _tag_by_source(sources: dict[str, list[FoundRun]]) -> list[FoundRun]:
    """Two sources with the same case are usually a before and an after, so are not averaged."""
    several = [
        text
        for text, runs in sources.items()
        if _are_two_sides(sources) or len(runs) > 1 or any(not run.folder for run in runs)
    ]
    setups = [{(run.record.case, *setup_of(run.record)) for run in sources[t]} for t in several]
    tagged = dict(sources)
    if sum(map(len, setups)) > len(set().union(*setups)):
        for text, name in zip(several, _source_names(several), strict=True):
            tagged[text] = [
                run._replace(record=_tagged(run.record, "from", name)) for run in sources[text]
            ]
    return merge_runs(itertools.chain(*tagged.values()))


def _source_names(texts: Sequence[str]) -> list[str]:
    """A path is shortened to its last part, if that tells the sources apart."""
    names = [Path(text).name or text if os.path.exists(text) else text for text in texts]  # noqa: PTH110 - a long text is no error
    return names if len(set(names)) == len(names) else list(texts)


def _are_two_sides(sources: dict[str, list[FoundRun]]) -> bool:
    run_ids = [{run.record.run_id for run in runs} for runs in sources.values()]
    return len(run_ids) == 2 and all(run_ids) and run_ids[0].isdisjoint(run_ids[1])


def _tagged(record: Record, key: str, value: str) -> Record:
    return msgspec.structs.replace(record, tags=(record.tags or {}) | {key: value})
