"""`rigscope analyze`."""

import argparse
from pathlib import Path
from typing import Any

import msgspec

from rigscope.results.folders import RunFolders, read_records
from rigscope.results.writer import RunWriter
from rigscope.run import flags
from rigscope.run.options import parse_path
from rigscope.system.exits import EXIT_OK
from rigscope.system.files import write_output
from rigscope.terminal.console import Terminal
from rigscope.tools.analyze import view
from rigscope.tools.analyze.experiment import read_experiment
from rigscope.tools.analyze.output_files import choose_outputs, write_summary
from rigscope.tools.analyze.records import records_of, supersedes
from rigscope.tools.analyze.summary import summarise_experiment
from rigscope.tools.analyze.timeline import parse_window_time
from rigscope.tools.importing.relabelling import relabel
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Record


def configure(parser: argparse.ArgumentParser) -> None:
    folder: dict[str, Any] = {"type": parse_path, "metavar": "DIR"}
    parser.add_argument(
        "root", nargs="?", help="The folder that holds bench/, logs/ and telemetry/.", **folder
    )
    parser.add_argument("--result-root", help="Another way to give that folder.", **folder)
    parser.add_argument(
        "--output-dir",
        help="Where to write the summary files. Default: the folder that is analysed.",
        **folder,
    )
    moment: dict[str, Any] = {"type": flags.flag_type(parse_window_time), "metavar": "TIME"}
    parser.add_argument(
        "--since",
        help="Use only what was logged from this time on. The default time zone is the log's.",
        **moment,
    )
    parser.add_argument("--until", help="Use only what was logged up to this time.", **moment)
    parser.add_argument("--print-summary", action="store_true", help="Print only summary.json.")
    flags.add_run_flags(parser)
    flags.add_hostname(parser)


def run(options: argparse.Namespace) -> int:
    if options.json and options.print_summary:
        raise UsageError("Give --json or --print-summary, not both.")
    if bool(options.root) == bool(options.result_root):
        raise UsageError("Name one folder, as in `rigscope analyze --result-root DIR`.")
    terminal, root = Terminal(), options.root or options.result_root
    writer = RunWriter(options.data_dir, flags.push_url(options), terminal)
    with terminal.progress(str(root), "Reading") as progress:
        try:
            experiment = read_experiment(root, (options.since, options.until), progress)
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None
    summary = summarise_experiment(experiment)
    outputs = choose_outputs(options.output_dir or root, summary)
    write_summary(outputs, summary)
    if options.print_summary:
        terminal.show_json(summary)
    elif not options.json:
        terminal.show(view.report(summary, outputs.summary.name))
    terminal.note(outputs.message())

    # Copying the folder changes its files' dates, and so the first part of each run id.
    earlier = {
        run_id.partition("-")[2]: run_id for run_id in RunFolders(options.data_dir).run_ids()
    }
    last_time = _records_in(outputs.records)
    for record in records_of(experiment, summary):
        run_id = earlier.get(record.run_id.partition("-")[2], record.run_id)
        run_id = next((old.run_id for old in last_time if supersedes(record, old)), run_id)
        writer.keep(relabel(msgspec.structs.replace(record, run_id=run_id), options))
    records = [msgspec.Raw(document.json) for document in writer.kept.values()]
    write_output(outputs.records, msgspec.json.encode(records))
    writer.push()
    if options.json:
        for warning in summary["warnings"]:
            terminal.warn(warning)
        terminal.show_records(list(writer.kept.values()))
    return EXIT_OK


def _records_in(path: Path) -> list[Record]:
    try:
        return [document.record for document in read_records(path)]
    except UsageError:
        return []
