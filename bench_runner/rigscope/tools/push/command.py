"""`rigscope push`."""

import argparse
from pathlib import Path

from rigscope.results.folders import RunFolders, read_records
from rigscope.results.push import Outbox, send
from rigscope.run import flags
from rigscope.servers import environment
from rigscope.system.exits import EXIT_FAILED, EXIT_OK, EXIT_USAGE
from rigscope.terminal.console import Terminal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="*",
        metavar="RUN",
        help="A run id, a run folder or a file of records. By default, each waiting run is "
        "sent to its original destination, or to --push if that is given.",
    )
    parser.add_argument("--all", action="store_true", help="Send every run in the data folder.")
    flags.add_push(parser)
    flags.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    terminal, folders = Terminal(), RunFolders(options.data_dir)
    url, token = environment.push_url(options.push), environment.token()
    outbox = Outbox(folders)
    # Everything is read first, so that one bad argument sends nothing.
    paths = [Path(text) for text in options.runs if _is_path(text)]
    from_files = [document for path in paths for document in read_records(path)]
    run_ids = [folders.find(text).record.run_id for text in options.runs if not _is_path(text)]
    if options.all:
        run_ids += folders.run_ids()
    destinations = dict.fromkeys(run_ids, url)
    if not (options.runs or options.all):
        waiting = outbox.waiting()
        destinations = dict.fromkeys(waiting, url) if options.push else waiting
        if len(addresses := set(destinations.values())) == 1:
            url = addresses.pop()  # the user asked for this push, so it is the push address
    sent_files = [send(document, url, token) for document in from_files]
    terminal.pushed(sent_files, then="Try again when the exporter is back.")
    sent_runs = outbox.deliver(destinations, url)
    terminal.pushed(sent_runs)
    outcomes = {delivery.outcome for delivery in sent_files + sent_runs}
    if not outcomes:
        terminal.note("No run is waiting. `rigscope push --all` sends every run.")
    if "undelivered" in outcomes:
        return EXIT_USAGE
    return EXIT_FAILED if "rejected" in outcomes else EXIT_OK


def _is_path(text: str) -> bool:
    return "/" in text or text.lower().endswith(".json") or Path(text).exists()
