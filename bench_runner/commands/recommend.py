"""`rigscope recommend`."""

import argparse
import copy
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from bench_runner.analysis.facts import dig
from bench_runner.analysis.recommend import advice, models
from bench_runner.analysis.recommend.advice import Advice
from bench_runner.analysis.recommend.machines import (
    Bandwidth,
    Device,
    Machine,
    machine_from,
    machines_in,
)
from bench_runner.analysis.recommend.models import BITS_PER_WEIGHT, Model
from bench_runner.analysis.recommend.speed import LEAST_HOSTS, Speeds
from bench_runner.cli import EXIT_OK
from bench_runner.commands import common
from bench_runner.datasets.rows import UNVERIFIED, parameter_label
from bench_runner.machine import inventory_now
from bench_runner.output.advice import report
from bench_runner.output.terminal import Terminal
from bench_runner.sources import Sources, merged
from bench_runner.workloads.ollama.address import server_url
from bench_runner.workloads.ollama.anatomy import model_facts_of
from bench_runner.workloads.ollama.client import Client, OllamaError
from exporter import config_values
from exporter.errors import UsageError, did_you_mean

_ASKING_SECONDS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    def add(
        group: Any, flag: str, parse: Callable[[str], Any], metavar: str, help_text: str
    ) -> None:
        group.add_argument(flag, type=common.flag_type(parse), metavar=metavar, help=help_text)

    common.add_from(parser, "They are pooled with the data folder's.")
    parser.add_argument(
        "--include-unverified", action="store_true", help="Also use rows that have no record."
    )
    add(
        parser,
        "--min-tokens-per-second",
        config_values.number(float, 0, 1e6),
        "N",
        "Leave out slower models.",
    )
    add(
        parser,
        "--context",
        config_values.number(int, 1, 1 << 24),
        "N",
        "Tokens that must fit. Default: 4096",
    )
    parser.add_argument("--url", help="The Ollama whose models count. Default: OLLAMA_HOST")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    model = parser.add_argument_group("a described model")
    add(model, "--params", models.parse_count, "COUNT", "Such as 8B.")
    add(model, "--active-params", models.parse_count, "COUNT", "For a mixture of experts.")
    add(model, "--quant", str.lower, "NAME", "Default: q4_K_M")
    machine = parser.add_argument_group("another machine")
    add(machine, "--machine", str, "NAME", "One in the data, by name or host id.")
    add(machine, "--gpu", str, "MODEL", "A GPU that is in the data, such as 4090.")
    for flag, what in (("--ram", "main"), ("--vram", "GPU")):
        add(machine, flag, _giga, "GIB", f"Its {what} memory.")
    for device in ("cpu", "gpu"):
        add(
            machine,
            f"--{device}-bandwidth",
            _giga,
            "GB/S",
            f"Its {device.upper()}'s memory bandwidth.",
        )
    common.add_data_dir(parser)
    common.add_machine(parser)
    parser.set_defaults(min_tokens_per_second=0)


def run(options: argparse.Namespace) -> int:
    context = options.context or advice.USUAL_CONTEXT_TOKENS
    terminal, wished = Terminal(), _described_model(options)
    sources = Sources(options.data_dir, terminal.warn)
    pooled = [
        run.record for run in merged([*sources.local, *sources.select(options.sources or ())])
    ]
    records = [r for r in pooled if options.include_unverified or not dig(r.params, UNVERIFIED)]
    machines, measured = machines_in(records), advice.measurements(records)
    machine, speeds = _machine(options, machines), Speeds(advice.sightings(measured), machines)
    installed = dict(_installed(options.url, terminal))
    is_real = options.ram is options.vram is None  # with other memory, a model may land elsewhere
    here = {name: seen for (host, name), seen in measured.items() if host == machine.id and is_real}
    # The best description of a name wins: installed, then measured here, then exact, then guessed.
    seen = [
        *sorted(measured.values(), key=lambda s: bool(s.model and not s.model.is_guessed)),
        *here.values(),
    ]
    known = (
        {s.model.name: s.model for s in seen if s.model} | installed | {m.name: m for m in wished}
    )
    rows = [advice.advise(m, machine, context, speeds, here.get(m.name)) for m in known.values()]
    rows += [advice.measured_advice(name, own) for name, own in here.items() if name not in known]
    if not rows:
        raise UsageError(
            "There is no model to judge. Install one, add --from DATA, or give --params 8B."
        )
    for row in rows:
        row.installed = row.model in installed
    least = options.min_tokens_per_second
    field = "full_context_tokens_per_second" if options.context else "tokens_per_second"
    kept = advice.ranked([row for row in rows if (getattr(row, field) or 0) >= least])
    notes = list(_notes(rows, speeds, len(rows) - len(kept), len(pooled) - len(records)))
    notes += advice.failures(records, machine)
    if options.json:
        accuracy = speeds.accuracy and speeds.accuracy._asdict()
        described = msgspec.to_builtins(machine) | {
            "bandwidths": {d: b._asdict() for d, b in machine.bandwidths.items()}
        }
        terminal.show_json(
            {
                "machine": described,
                "context": context,
                "models": kept,
                "accuracy": accuracy,
                "notes": notes,
            }
        )
    else:
        terminal.show(report(machine, kept, context, notes))
    return EXIT_OK


def _giga(text: str) -> float:
    return config_values.number(float, 0, 1e6)(re.sub(r"(?i)\s*g(i?b)?(/s)?$", "", text))


def _described_model(options: argparse.Namespace) -> list[Model]:
    quant = options.quant or models.USUAL_QUANT
    if quant not in BITS_PER_WEIGHT:
        hint = did_you_mean(quant, BITS_PER_WEIGHT) or f" Use one of {', '.join(BITS_PER_WEIGHT)}."
        raise UsageError(f"The quantisation {quant!r} is unknown.{hint}")
    if not options.params:
        if options.quant or options.active_params:
            raise UsageError("A described model needs its size, such as --params 8B.")
        return []
    return [
        models.described(
            f"{parameter_label(options.params)} {quant}",
            options.params,
            quant,
            options.active_params,
        )
    ]


def _installed(url: str | None, terminal: Terminal) -> Iterator[tuple[str, Model]]:
    address = server_url(url or os.environ.get("OLLAMA_HOST", ""), strict=bool(url))
    try:
        with Client(address, _ASKING_SECONDS) as client:
            for listed in client.installed():
                shown = None if listed.remote_host else client.show(listed.name)
                facts = model_facts_of(listed, shown) if shown and shown.can_generate else None
                if facts and (model := models.from_facts(listed.name, facts)):
                    yield listed.name, model
    except OllamaError as error:
        message = f"Cannot list the models at {address}: {str(error).rstrip('.')}."
        if url:
            raise UsageError(f"{message} Start it, or check --url.") from None
        terminal.note(message)


def _machine(options: argparse.Namespace, machines: dict[str, Machine]) -> Machine:
    if options.machine:
        names = {m.name: m for m in machines.values()} | machines
        if options.machine not in names:
            raise UsageError(
                "The data has no machine "
                f"{options.machine!r}.{did_you_mean(options.machine, names)}"
            )
        base = names[options.machine]
    else:
        inventory = msgspec.to_builtins(inventory_now(common.probe_settings(options)))
        base = machine_from(
            inventory["host_id"] or inventory["hostname"], inventory["hostname"], inventory
        )
        base.bandwidths |= machines[base.id].bandwidths if base.id in machines else {}
    given = [
        vars(options)[name] for name in ("gpu", "ram", "vram", "cpu_bandwidth", "gpu_bandwidth")
    ]
    return (
        base
        if all(value is None for value in given)
        else _described_machine(options, base, machines)
    )


def _described_machine(
    options: argparse.Namespace, base: Machine, machines: dict[str, Machine]
) -> Machine:
    """The base, with what is given changed. Its runs count only while its devices stay the same."""
    machine = copy.deepcopy(base)
    machine.name, machine.ram_bytes = (
        "The described machine",
        base.ram_bytes if options.ram is None else options.ram * 2**30,
    )
    changed: dict[Device, object] = {
        "cpu": options.cpu_bandwidth,
        "gpu": options.gpu or options.gpu_bandwidth,
    }
    for device in filter(changed.get, changed):
        machine.kinds.pop(device, None)
        machine.bandwidths.pop(device, None)
        machine.id = ""
    machine.is_unified &= options.vram is None
    if options.gpu:
        alike = [
            m for m in machines.values() if options.gpu.lower() in m.kinds.get("gpu", "").lower()
        ]
        if len(kinds := sorted({m.kinds["gpu"] for m in alike})) != 1:
            found = f"matches {'; '.join(kinds)}" if kinds else "is not in the data"
            raise UsageError(
                f"The GPU {options.gpu!r} {found}. Name one, or give --vram and --gpu-bandwidth."
            )
        twin = alike[-1]
        machine.kinds["gpu"], machine.is_unified = kinds[0], twin.is_unified
        machine.vram_bytes, machine.gpu_count = twin.vram_bytes / (twin.gpu_count or 1), 1
        machine.bandwidths |= {
            device: b for m in alike for device, b in m.bandwidths.items() if device == "gpu"
        }
    if options.vram is not None:
        machine.vram_bytes, machine.gpu_count = options.vram * 2**30, 1
    elif options.gpu_bandwidth and not (machine.vram_bytes or machine.is_unified):
        raise UsageError("--gpu-bandwidth needs --vram.")
    given: dict[Device, float | None] = {"cpu": options.cpu_bandwidth, "gpu": options.gpu_bandwidth}
    machine.bandwidths |= {
        device: Bandwidth(1e9 * value, "given") for device, value in given.items() if value
    }
    return machine


def _notes(rows: Sequence[Advice], speeds: Speeds, slow: int, unverified: int) -> Iterator[str]:
    if slow:
        yield f"{slow} of {len(rows)} models are left out, being too slow, too large or unknown."
    if any(row.fits and not row.source for row in rows):
        yield (
            "Some speeds need a device's bandwidth: run `rigscope baseline`, or give "
            "--cpu-bandwidth or --gpu-bandwidth."
        )
    if bases := sorted({row.basis for row in rows if row.source == "predicted"}):
        yield f"Predictions rest on: {'; '.join(bases)}."
    if found := speeds.accuracy:
        yield (
            f"With each of {found.hosts} hosts left out in turn, {found.predictions} predictions "
            "were off by "
            f"{found.median_error:.0%} at the median, and nine in ten by under "
            f"{found.p90_error:.0%}."
        )
    else:
        yield (
            "Too little data to know the error: that takes Ollama runs and bandwidths from "
            f"{LEAST_HOSTS} "
            f"hosts, and there are runs from {len(speeds.hosts)}."
        )
    if unverified:
        yield f"{unverified:,} unverified rows were not used. --include-unverified uses them."
