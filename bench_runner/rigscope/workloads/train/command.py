"""`rigscope train`."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from rich.console import RenderableType

from bench_runner import settings
from bench_runner.analysis.training_summary import summarise_training
from bench_runner.cli import EXIT_OK
from bench_runner.commands import benchmark, watching
from bench_runner.files import write_output
from bench_runner.output import training
from bench_runner.output.terminal import Terminal
from bench_runner.telemetry.session import Session
from bench_runner.workloads.base import Measurement, RunFailedError
from bench_runner.workloads.training.launcher import own_place
from bench_runner.workloads.training.workload import TRAIN
from exporter.probes.base import ProbeSettings
from exporter.results.record import Record


def configure(parser: argparse.ArgumentParser) -> None:
    benchmark.configure(parser, TRAIN)


def run(options: argparse.Namespace) -> int:
    if own_place().rank:
        return _keep_step(options)
    config: dict[str, Any] = {}

    def report(records: Sequence[Record], width: int) -> Iterator[RenderableType]:
        yield from training.report(records, width)
        yield from training.conclusion(summarise_training(records, config))

    with benchmark.benchmarking(options, TRAIN, report) as (runner, jobs):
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
    return benchmark.exit_status(runner.records, only_reports=watching.only_reports(options))


def _keep_step(options: argparse.Namespace) -> int:
    """Every rank but the first trains along, and neither records nor prints."""
    for job in TRAIN.plan(settings.from_flags(options, TRAIN.settings), lambda _: None):
        unwatched = Session(Path(), ProbeSettings(), local=False)
        with suppress(RunFailedError):
            TRAIN.measure(job.settings, Measurement(lambda _: None, lambda *_: None, unwatched))
    return EXIT_OK  # or torchrun would kill the first before it has saved the job's record
