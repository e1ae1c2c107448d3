"""`rigscope sample`."""

import argparse
from contextlib import closing

from rigscope.run import flags
from rigscope.run.options import parse_path
from rigscope.system.exits import EXIT_OK
from rigscope.system.files import write_all
from rigscope.terminal.console import Terminal
from rigscope.tools.sample.recording import open_for_appending, samples, ticks_in
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.probes.readings import Snapshot, devices_with
from rigscope_exporter.records.units import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        "--output",
        required=True,
        type=parse_path,
        metavar="FILE",
        help="The file to which the samples are appended.",
    )
    for flag, least, most, default, what in (
        ("--interval", 0.05, 3600, 1, "between samples"),
        ("--duration", 0, 10**9, 900, "to record for"),
    ):
        parser.add_argument(
            flag,
            type=flags.flag_type(values.seconds(least, most)),
            default=default,
            metavar="S",
            help=f"Seconds {what}. Default: %(default)g",
        )
    flags.add_machine(parser)
    flags.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    terminal, count = Terminal(), 0
    last = ticks_in(options.duration, options.interval)

    def on_start(snapshot: Snapshot) -> None:
        gpus, ports = (len(devices_with(snapshot, label)) for label in ("gpu", "port"))
        terminal.note(f"Found {counted(gpus, 'GPU')} and {counted(ports, 'RDMA port')}.")
        for name, report in snapshot.items():
            if report.reason not in {"ok", "no_device"}:
                terminal.warn(f"{name}: {report.detail}")

    lines = samples(flags.probe_settings(options), options.interval, options.duration, on_start)
    try:
        with (
            open_for_appending(options.out) as file,
            terminal.progress(str(options.out), "Recording to") as progress,
            closing(lines),
        ):
            for tick, line in lines:
                write_all(file, line)
                count += 1
                progress(tick, last, f"{count:,} samples")
    except OSError as error:
        raise UsageError(
            f"Cannot write {options.out}: {error.strerror}. Choose another --out."
        ) from None
    finally:
        if count:
            terminal.note(f"Wrote {counted(count, 'sample')} to {options.out}.")
    if count <= last:
        terminal.warn(
            f"{last + 1 - count:,} samples were skipped, because reading the hardware took too "
            "long. Raise --interval."
        )
    return EXIT_OK
