"""`rigscope train`."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from rich.console import RenderableType

from rigscope.run import command, settings, telemetry_flags
from rigscope.run.workload import Measurement, RunFailedError
from rigscope.system.exits import EXIT_OK
from rigscope.system.files import write_output
from rigscope.telemetry.session import Session
from rigscope.terminal.console import Terminal
from rigscope.workloads.train import view
from rigscope.workloads.train.launcher import own_place
from rigscope.workloads.train.summary import summarise_training
from rigscope.workloads.train.workload import TRAIN
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.records.record import Record


def configure(parser: argparse.ArgumentParser) -> None:
    command.configure(parser, TRAIN)


def run(options: argparse.Namespace) -> int:
    if own_place().rank:
        return _keep_step(options)
    config: dict[str, Any] = {}

    def report(records: Sequence[Record], width: int) -> Iterator[RenderableType]:
        yield from view.report(records, width)
        yield from view.conclusion(summarise_training(records, config))

    with command.benchmarking(options, TRAIN, report) as (runner, jobs):
        given = {name: vars(options)[name] for name in ("steps_per_epoch", "target_epochs")}
        config |= msgspec.structs.asdict(jobs[0].settings) | given
        config |= {"models": [job.subject for job in jobs], "ranks": own_place().ranks}
        try:
            runner.run(TRAIN, jobs)
        finally:
            # A run that measured nothing leaves an earlier summary alone.
            path = Path(config["output"]).expanduser()
            if any(record.status == "ok" for record in runner.records) or not path.exists():
                summary = summarise_training(runner.records, config)
                write_output(path, msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
                Terminal().note(f"Wrote {path}.")
    return command.exit_status(runner.records, only_reports=telemetry_flags.only_reports(options))


def _keep_step(options: argparse.Namespace) -> int:
    """Every rank but the first trains along, and neither records nor prints."""
    for job in TRAIN.plan(settings.from_flags(options, TRAIN.settings), lambda _: None):
        unwatched = Session(Path(), ProbeSettings(), local=False)
        with suppress(RunFailedError):
            TRAIN.measure(job.settings, Measurement(lambda _: None, lambda *_: None, unwatched))
    return EXIT_OK  # or torchrun would kill the first before it has saved the job's record
