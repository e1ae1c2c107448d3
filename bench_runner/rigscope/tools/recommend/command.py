"""`rigscope recommend`."""

import argparse
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from rigscope.results.sources import Sources, merge_runs
from rigscope.results.views import Inventory, params_of, read_view
from rigscope.run import flags
from rigscope.servers.ollama.address import server_url
from rigscope.servers.ollama.client import Client, OllamaError
from rigscope.speed.ollama import model_facts_of
from rigscope.system.exits import EXIT_OK
from rigscope.telemetry.machine import inventory_now
from rigscope.terminal.console import Terminal
from rigscope.tools.recommend import advice, described, models
from rigscope.tools.recommend.hardware_changes import split_by_gpus
from rigscope.tools.recommend.machines import Machine, machine_from, machines_in
from rigscope.tools.recommend.measured import (
    USUAL_CONTEXT_TOKENS,
    failure_notes,
    measurements,
    observations,
)
from rigscope.tools.recommend.models import Model
from rigscope.tools.recommend.speed import Speeds
from rigscope.tools.recommend.view import notes_on, report
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.units import counted

_TIMEOUT_SECONDS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    def add(
        group: Any, flag: str, parse: Callable[[str], Any], metavar: str, help_text: str
    ) -> None:
        group.add_argument(flag, type=flags.flag_type(parse), metavar=metavar, help=help_text)

    flags.add_from(parser, "These runs are used together with those in the data folder.")
    parser.add_argument(
        "--include-unverified",
        action="store_true",
        help="Also use table rows that have no full record.",
    )
    add(
        parser,
        "--min-tokens-per-second",
        values.number(float, 0, 1e6),
        "N",
        "Leave out models that are slower than this.",
    )
    parser.add_argument(
        "--context",
        "--num-ctx",
        type=flags.flag_type(values.number(int, 1, 1 << 24)),
        metavar="N",
        help=f"The context length that must fit, in tokens. Default: {USUAL_CONTEXT_TOKENS}",
    )
    parser.add_argument(
        "--url", help="The Ollama server to ask for its models. Default: OLLAMA_HOST"
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    model = parser.add_argument_group("a described model")
    add(model, "--params", models.parse_count, "COUNT", "Its number of parameters, such as 8B.")
    add(
        model,
        "--active-params",
        models.parse_count,
        "COUNT",
        "The parameters that each token uses, in a mixture of experts.",
    )
    add(model, "--quant", str.lower, "NAME", "Its quantisation. Default: q4_K_M")
    machine = parser.add_argument_group("another machine")
    add(machine, "--machine", str, "NAME", "The name or host id of a machine in the data.")
    add(machine, "--gpu", str, "MODEL", "A GPU or Apple chip, such as 4090 or 'M4 Pro'.")
    for flag, what in (("--ram", "main"), ("--vram", "GPU")):
        add(machine, flag, _parse_gigabytes, "GIB", f"Its {what} memory.")
    for device in ("cpu", "gpu"):
        add(
            machine,
            f"--{device}-bandwidth",
            _parse_gigabytes,
            "GB/S",
            f"Its {device.upper()}'s nominal memory bandwidth.",
        )
    flags.add_token_env(parser)
    flags.add_data_dir(parser)
    flags.add_machine(parser)
    parser.set_defaults(min_tokens_per_second=0)


def run(options: argparse.Namespace) -> int:
    context = options.context or USUAL_CONTEXT_TOKENS
    terminal = Terminal()
    described_model = described.parse_model(options.params, options.active_params, options.quant)
    sources = Sources(options.data_dir, terminal.warn, options.token_env)
    pooled = [
        run.record for run in merge_runs([*sources.local, *sources.select(options.sources or ())])
    ]
    records = [r for r in pooled if options.include_unverified or not params_of(r).unverified]
    here = None
    if not options.machine:
        inventory = inventory_now(flags.probe_settings(options))
        here = read_view(msgspec.to_builtins(inventory), Inventory)
    records = split_by_gpus(records, here)
    machines, measured = machines_in(records), measurements(records)
    base = (
        _this_machine(here, machines)
        if here
        else described.named_machine(options.machine, machines)
    )
    speeds = Speeds(observations(measured), machines)
    changes = described.MachineChanges(
        *(vars(options)[name] for name in described.MachineChanges._fields)
    )
    machine = described.changed_machine(base, changes, machines)
    installed = dict(_installed(options.url, terminal))
    known = installed | ({described_model.name: described_model} if described_model else {})
    rows = advice.advise_all(known, measured, (base, machine), context, speeds)
    if not rows:
        raise UsageError(
            "There is no model to recommend. Install one, add --from DATA, or give --params 8B."
        )
    for row in rows:
        row.installed = row.model in installed
        row.fits &= not (options.context and row.longest_context)
    least = options.min_tokens_per_second
    field = "full_context_tokens_per_second" if options.context else "tokens_per_second"
    kept = advice.ranked([row for row in rows if (getattr(row, field) or 0) >= least])
    notes = list(notes_on(rows, kept, speeds))
    notes += failure_notes(records, machine, {row.model for row in rows})
    if unverified := len(pooled) - len(records):
        notes.append(
            f"Not used: {counted(unverified, 'unverified row')}. See --include-unverified."
        )
    if options.json:
        accuracy = speeds.accuracy and speeds.accuracy._asdict()
        about = msgspec.to_builtins(machine) | {
            "bandwidths": {d: b._asdict() for d, b in machine.bandwidths.items()}
        }
        terminal.show_json(
            {
                "machine": about,
                "context": context,
                "models": kept,
                "accuracy": accuracy,
                "notes": notes,
            }
        )
    else:
        terminal.show(report(machine, kept, context, notes))
    return EXIT_OK


def _parse_gigabytes(text: str) -> float:
    return values.number(float, 0, 1e6)(re.sub(r"(?i)\s*g(i?b)?(/s)?$", "", text))


def _installed(url: str | None, terminal: Terminal) -> Iterator[tuple[str, Model]]:
    address = server_url(url or os.environ.get("OLLAMA_HOST", ""), strict=bool(url))
    try:
        with Client(address, _TIMEOUT_SECONDS) as client:
            for listed in client.installed():
                shown = None if listed.remote_host else client.show(listed.name)
                facts = model_facts_of(listed, shown) if shown and shown.can_generate else None
                if facts and (model := models.from_params(listed.name, facts)):
                    yield listed.name, model
    except OllamaError as error:
        message = f"Cannot list the models at {address}: {str(error).rstrip('.')}."
        if url:
            raise UsageError(f"{message} Start it, or check --url.") from None
        terminal.note(message)


def _this_machine(inventory: Inventory, machines: dict[str, Machine]) -> Machine:
    base = machine_from(
        str(inventory.host_id or inventory.hostname), str(inventory.hostname), inventory
    )
    if base.id in machines:
        base.bandwidths = machines[base.id].bandwidths | base.bandwidths
    return base
