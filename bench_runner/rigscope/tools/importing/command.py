"""`rigscope import`."""

import argparse

from rigscope.results.writer import RunWriter
from rigscope.run import flags
from rigscope.run.options import parse_path
from rigscope.system.exits import EXIT_OK
from rigscope.terminal.console import Terminal
from rigscope.tools.importing.reading import read_runs
from rigscope.tools.importing.relabelling import relabel
from rigscope.tools.runs.view import run_list

_MOST_LISTED = 40


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=parse_path,
        metavar="FILE",
        help="JSON results of vllm bench serve, SGLang, guidellm, aiperf or llama-bench.",
    )
    flags.add_run_flags(parser)
    flags.add_hostname(parser)


def run(options: argparse.Namespace) -> int:
    terminal = Terminal()
    # Every file is read first, so that a bad one leaves nothing half imported.
    found = {_digest(r.run_id): r for path in options.files for r in read_runs(path)}
    writer = RunWriter(options.data_dir, flags.push_url(options), terminal)
    earlier = {_digest(run_id): run_id for run_id in writer.folders.run_ids()}
    for digest, record in found.items():
        if digest not in earlier:
            writer.keep(relabel(record, options))
    writer.push()
    known = [earlier[digest] for digest in found if digest in earlier]
    if options.json:
        terminal.show_records([*map(writer.folders.read, known), *writer.kept.values()])
    elif writer.kept:
        terminal.show([run_list(writer.records[-_MOST_LISTED:], (), terminal.width)])
    summary = f"Imported {len(writer.kept)} {'run' if len(writer.kept) == 1 else 'runs'}."
    if known:
        summary += f" {len(known)} had been imported before, and did not change."
    terminal.note(summary)
    return EXIT_OK


def _digest(run_id: str) -> str:
    """The first part of an id may come from the file's date, which a copy changes."""
    return run_id.partition("-")[2]
