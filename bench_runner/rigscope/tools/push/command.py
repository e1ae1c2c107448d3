"""`rigscope push`."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from rigscope.results.folders import RunFolders, read_records
from rigscope.results.push import Outbox, send
from rigscope.results.spool import Spool, open_spool
from rigscope.results.stored_runs import StoredRuns
from rigscope.run import flags
from rigscope.servers import environment
from rigscope.servers.exporters import Delivery, exporter_url, is_address, is_same_exporter
from rigscope.system.exits import EXIT_FAILED, EXIT_OK, EXIT_USAGE
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Document, parse_saved


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="*",
        metavar="RUN",
        help="A run id, a run folder, a file of records, or the URL of an exporter whose runs to "
        "copy. By default, each waiting run is sent to its original destination, or to --push "
        "if that is given.",
    )
    parser.add_argument("--all", action="store_true", help="Send every run in the data folder.")
    parser.add_argument(
        "--from",
        dest="sources",
        nargs="+",
        action="extend",
        default=[],
        metavar="URL",
        help="The same as RUN.",
    )
    filters.configure(parser)
    flags.add_push(parser)
    flags.add_token_env(parser)
    flags.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    terminal, folders = Terminal(), RunFolders(options.data_dir)
    url, texts = environment.push_url(options.push), [*options.runs, *options.sources]
    outbox, sources = Outbox(folders), list(filter(_is_source, texts))
    # Everything is read first, so that one bad argument sends nothing.
    run_ids = [folders.find(text).record.run_id for text in texts if text not in sources]
    if options.all:
        run_ids += folders.run_ids()
    destinations = dict.fromkeys(run_ids, url)
    if not (texts or options.all):
        waiting = outbox.waiting()
        destinations = dict.fromkeys(waiting, url) if options.push else waiting
    if filters.are_given(options):
        saved = (document.record for document in folders.read_newest_first(terminal.warn))
        wanted = {record.run_id for record in saved if filters.is_wanted(record, options)}
        destinations = {run_id: to for run_id, to in destinations.items() if run_id in wanted}
    with open_spool() as spool:
        # Of two copies of a run, the one that is named last is stored.
        for place, text in enumerate(sources):
            for document in _read(text, url, options.token_env):
                if filters.is_wanted(document.record, options):
                    spool.add(document.record, document.json, place)
        copied = list(_send_all(spool, url))
    terminal.pushed(copied, then="Fix that, and run this command again.")
    terminal.pushed(sent := outbox.deliver(destinations, url))
    outcomes = {delivery.outcome for delivery in copied + sent}
    if not outcomes and (texts or options.all or filters.are_given(options)):
        terminal.note("Nothing was sent, because no run was found.")
    elif not outcomes:
        terminal.note("No run is waiting. `rigscope push --all` sends every run.")
    if "undelivered" in outcomes:
        return EXIT_USAGE
    return EXIT_FAILED if "rejected" in outcomes else EXIT_OK


def _is_source(text: str) -> bool:
    """Whether it names something outside the data folder."""
    return is_address(text) or "/" in text or text.lower().endswith(".json") or Path(text).exists()


def _read(source: str, push_url: str, token_variable: str | None) -> Iterable[Document]:
    if not is_address(source):
        return read_records(Path(source))
    if is_same_exporter(url := exporter_url(source), push_url):
        raise UsageError(
            f"{url} is both the source and the destination. Name the destination with --push. "
            f"To send this machine's runs there, use `rigscope push --all --push {url}`."
        )
    return StoredRuns(url, environment.token_for(url, push_url, token_variable)).newest_first()


def _send_all(spool: Spool, url: str) -> Iterator[Delivery]:
    """Oldest first, because an exporter publishes the runs that it received last."""
    token, failure = environment.token(), None
    for json in spool:
        (document,) = parse_saved(json)
        if failure:
            yield failure._replace(run_id=document.record.run_id)
            continue
        yield (delivery := send(document, url, token))
        failure = delivery if delivery.outcome == "undelivered" else None
