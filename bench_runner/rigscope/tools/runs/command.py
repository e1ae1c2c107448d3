"""`rigscope runs`."""

import argparse
from collections.abc import Iterator
from itertools import islice

import msgspec

from rigscope.results.folders import RunFolders
from rigscope.results.push import Outbox
from rigscope.run import flags
from rigscope.system.exits import EXIT_OK
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope.tools.runs import view
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Document, parse_record
from rigscope_exporter.records.units import counted


def configure(parser: argparse.ArgumentParser) -> None:
    forms = ("[list]", "show [RUN]", "accept RUN")
    parser.usage = "\n       ".join(f"%(prog)s {form} [options]" for form in forms)
    parser.add_argument(
        "action",
        nargs="?",
        default="list",
        help="list, show or accept. `accept` makes a run or a group the new base of "
        "`compare --history`. "
        "Default: list",
    )
    parser.add_argument(
        "run_id",
        nargs="?",
        metavar="RUN",
        help="A run id, or the start or end of one. Default: the latest run",
    )
    filters.configure(parser)
    parser.add_argument(
        "--limit",
        type=flags.flag_type(values.number(int, 0, 10**9)),
        default=20,
        metavar="N",
        help="List the latest N runs; 0 lists all. Default: %(default)s",
    )
    flags.add_json(parser)
    flags.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    if options.action not in {"list", "show", "accept"}:
        raise UsageError(f"Use `rigscope runs list`, or `rigscope runs show {options.action}`.")
    terminal, folders = Terminal(), RunFolders(options.data_dir)
    if options.action == "accept":
        _accept(options, folders, terminal)
        return EXIT_OK
    matching = (
        document
        for document in folders.read_newest_first(terminal.warn)
        if filters.is_wanted(document.record, options)
    )
    (_show if options.action == "show" else _list)(options, matching, folders, terminal)
    return EXIT_OK


def _accept(options: argparse.Namespace, folders: RunFolders, terminal: Terminal) -> None:
    if not options.run_id:
        raise UsageError("Name the run or group to accept: `rigscope runs accept ID`.")
    everything = folders.read_newest_first(terminal.warn)
    group = [document for document in everything if document.record.group_id == options.run_id]
    named = group or [folders.find(options.run_id)]
    good = [document for document in named if document.record.status == "ok"]
    if not good:
        raise UsageError(f"{options.run_id} did not succeed, so it cannot be a base.")
    marked = [msgspec.json.decode(document.json) | {"accepted_as_base": True} for document in good]
    documents = [parse_record(msgspec.json.encode(fields)) for fields in marked]
    for document in documents:
        folders.save(document)
    if options.json:
        terminal.show_records(documents)
    run_ids = " ".join(document.record.run_id for document in documents)
    terminal.note(
        f"Accepted {counted(len(documents), 'run')} as the new base of `compare --history`. "
        f"If you compare an exporter's runs, also update the exporter: rigscope push {run_ids}"
    )


def _show(
    options: argparse.Namespace, runs: Iterator[Document], folders: RunFolders, terminal: Terminal
) -> None:
    document = folders.find(options.run_id) if options.run_id else next(runs, None)
    if document is None:
        raise UsageError(_nothing_found(folders))
    if options.json:
        terminal.show_records([document])
    else:
        terminal.show(view.run_details(document.record))


def _list(
    options: argparse.Namespace, runs: Iterator[Document], folders: RunFolders, terminal: Terminal
) -> None:
    if options.run_id:
        raise UsageError(f"To see one run, use `rigscope runs show {options.run_id}`.")
    documents = list(islice(runs, options.limit or None))
    documents.sort(key=lambda document: document.record.started_at, reverse=True)
    if options.json:
        terminal.show_records(documents)
    elif documents:
        waiting = Outbox(folders).waiting()
        terminal.show([view.run_list([d.record for d in documents], waiting, terminal.width)])
        if any(document.record.run_id in waiting for document in documents):
            terminal.note("* marks a run that waits to be pushed. `rigscope push` sends it.")
    else:
        terminal.note(_nothing_found(folders))
    if next(runs, None):
        terminal.note("There are older runs: --limit 0 lists them all.")


def _nothing_found(folders: RunFolders) -> str:
    if folders.run_ids():
        return "No run matches. `rigscope runs` lists all runs."
    return f"There are no runs in {folders.root}. `rigscope baseline` creates one."
