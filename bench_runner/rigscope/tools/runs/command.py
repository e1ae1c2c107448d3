"""`rigscope runs`."""

import argparse
import functools
from collections.abc import Iterator, Sequence
from datetime import time
from itertools import islice

from rigscope.results.folders import RunFolders, ids_matching
from rigscope.results.push import Outbox
from rigscope.results.stored_runs import NoExporterError, StoredRuns
from rigscope.run import flags
from rigscope.servers import environment
from rigscope.servers.exporters import exporter_url, is_address
from rigscope.system.exits import EXIT_OK
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope.tools.runs import view
from rigscope.tools.runs.changing import Changer
from rigscope.tools.runs.places import InDataFolder, InExporter, Place
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.records.record import Document

_FORMS = {
    "list": "[list]",
    "show": "show [RUN]",
    "tag": "tag RUN... KEY=VALUE...",
    "accept": "accept RUN",
    "rm": "rm RUN...",
    "prune": "prune --before DATE [--yes]",
}
_CHANGES = {"tag": Changer.tag, "accept": Changer.accept, "rm": Changer.rm, "prune": Changer.prune}
_FLAGS_OF_ONE_ACTION = {"before": "prune", "all_hosts": "prune", "remove": "tag"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "\n       ".join(f"%(prog)s {form} [options]" for form in _FORMS.values())
    parser.add_argument(
        "action",
        nargs="?",
        default="list",
        help="list, show, tag, accept, rm or prune. `accept` makes a run or a group the new base "
        "of `compare --history`. The last four change both the data folder and the exporter at "
        "the push address. Default: list",
    )
    parser.add_argument(
        "words",
        nargs="*",
        metavar="RUN",
        help="A run id, or the start or end of one. `tag`, `accept` and `rm` also take a group "
        "id. Default for `show`: the latest run",
    )
    parser.add_argument(
        "--from",
        dest="source",
        metavar="URL",
        help="Work on this exporter's runs, and not on the data folder.",
    )
    parser.add_argument(
        "--limit",
        type=flags.flag_type(values.number(int, 0, 10**9)),
        default=20,
        metavar="N",
        help="List the latest N runs; 0 lists all. Default: %(default)s",
    )
    parser.add_argument(
        "--remove", action="append", default=[], metavar="KEY", help="A tag that `tag` removes."
    )
    parser.add_argument(
        "--before",
        type=flags.flag_type(functools.partial(filters.parse_date, default_time=time.min)),
        metavar="DATE",
        help="`prune` takes this host's runs that ended before this date or time.",
    )
    for flag, help_text in (
        ("--all-hosts", "`prune` takes the runs of every host."),
        ("--yes", "Delete what `prune`, or `rm` of a group, would otherwise only list."),
        ("--no-push", "Change only the data folder, and not the exporter."),
    ):
        parser.add_argument(flag, action="store_true", help=help_text)
    filters.configure(parser)
    flags.add_json(parser)
    flags.add_push(parser)
    flags.add_token_env(parser)
    flags.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    action, words, source = _arguments(options)
    terminal, push_url = Terminal(), environment.push_url(options.push)
    place: Place = InDataFolder(RunFolders(options.data_dir), terminal.warn)
    if source:
        token = environment.token_for(source, push_url, options.token_env)
        place = InExporter(StoredRuns(source, token))
    if action in _CHANGES:
        others = [] if source or options.no_push else _push_address(options, terminal)
        _CHANGES[action](Changer(options, [place, *others], terminal), words)
    elif action == "show":
        _show(options, words, place, terminal)
    else:
        _list(options, place, terminal)
    return EXIT_OK


def _arguments(options: argparse.Namespace) -> tuple[str, list[str], str | None]:
    """The action, the words after it, and the exporter, whose URL may also be one of the words."""
    given = [options.action, *options.words]
    sources = [*filter(is_address, given), *filter(None, [options.source])]
    action, *words = [word for word in given if not is_address(word)] or ["list"]
    if action not in _FORMS:
        hint = did_you_mean(action, _FORMS) or f" To see a run, use `rigscope runs show {action}`."
        raise UsageError(f"There is no action {action!r}.{hint}")
    if words[action == "show" :] and action not in _CHANGES:
        raise UsageError(f"To see one run, use `rigscope runs show {words[0]}`.")
    if sources[1:]:
        raise UsageError("Name only one exporter.")
    if sources and options.no_push:
        raise UsageError("--no-push contradicts the exporter that you named. Give one of them.")
    if options.push and action not in _CHANGES:
        raise UsageError("To read an exporter's runs, name it with --from, and not with --push.")
    for name, own_action in _FLAGS_OF_ONE_ACTION.items():
        if vars(options)[name] and action != own_action:
            raise UsageError(f"Only `rigscope runs {own_action}` takes --{name.replace('_', '-')}.")
    return action, words, exporter_url(sources[0]) if sources else None


def _push_address(options: argparse.Namespace, terminal: Terminal) -> list[Place]:
    """Many machines run no exporter, so its absence is an error only if --push names it."""
    stored = StoredRuns(environment.push_url(options.push), environment.token())
    try:
        if stored.count() is None:
            raise UsageError(f"{stored.url} refuses access. Set RIGSCOPE_TOKEN to its token.")  # noqa: TRY301 - to add the hint
    except UsageError as error:
        if options.push or not isinstance(error, NoExporterError):
            raise UsageError(f"{error} Or add --no-push, to change only the data folder.") from None
        terminal.warn(
            f"No exporter answers at {stored.url}, so this covers only the data folder. If the "
            "runs were pushed, run this command again when the exporter is back."
        )
        return []
    return [InExporter(stored)]


def _matching(options: argparse.Namespace, place: Place) -> Iterator[Document]:
    documents = (document for _, document in place.newest_first())
    return (document for document in documents if filters.is_wanted(document.record, options))


def _show(
    options: argparse.Namespace, words: Sequence[str], place: Place, terminal: Terminal
) -> None:
    document = _find(words[0], place) if words else next(_matching(options, place), None)
    if document is None:
        raise UsageError(_nothing_found(options, place))
    if options.json:
        terminal.show_records([document])
    else:
        terminal.show(view.run_details(document.record))


def _find(text: str, place: Place) -> Document:
    copy = place.get(text) or next(map(place.get, ids_matching(text, place.ids())), None)
    if copy is None:
        raise UsageError(f"There is no run {text!r} in {place.name}. `rigscope runs` lists them.")
    if copy.document is None:
        raise UsageError(f"{copy.key} has no valid record: it is damaged, killed or running.")
    return copy.document


def _list(options: argparse.Namespace, place: Place, terminal: Terminal) -> None:
    runs = _matching(options, place)
    documents = list(islice(runs, options.limit or None))
    documents.sort(key=lambda document: document.record.started_at, reverse=True)
    if options.json:
        terminal.show_records(documents)
    elif documents:
        is_local = isinstance(place, InDataFolder)
        waiting = Outbox(RunFolders(options.data_dir)).waiting() if is_local else {}
        terminal.show([view.run_list([d.record for d in documents], waiting, terminal.width)])
        if any(document.record.run_id in waiting for document in documents):
            terminal.note("* marks a run that waits to be pushed. `rigscope push` sends it.")
    else:
        terminal.note(_nothing_found(options, place))
    if next(runs, None):
        terminal.note("There are older runs: --limit 0 lists them all.")


def _nothing_found(options: argparse.Namespace, place: Place) -> str:
    if filters.are_given(options):
        return f"No run in {place.name} matches. Use fewer filters."
    return f"There are no runs in {place.name}. `rigscope baseline` creates one."
