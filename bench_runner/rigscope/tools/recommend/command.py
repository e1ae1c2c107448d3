"""`rigscope recommend`."""

import argparse
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from rigscope.results.facts import UNVERIFIED, dig
from rigscope.results.sources import Sources, merged
from rigscope.run import flags
from rigscope.system.exits import EXIT_OK
from rigscope.telemetry.machine import inventory_now
from rigscope.terminal.console import Terminal
from rigscope.tools.recommend import advice, models, wishes
from rigscope.tools.recommend.hardware_changes import split_by_gpus
from rigscope.tools.recommend.machines import Machine, machine_from, machines_in
from rigscope.tools.recommend.models import Model
from rigscope.tools.recommend.speed import Speeds
from rigscope.tools.recommend.view import notes_on, report
from rigscope.workloads.ollama.address import server_url
from rigscope.workloads.ollama.anatomy import model_facts_of
from rigscope.workloads.ollama.client import Client, OllamaError
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.units import counted

_ASKING_SECONDS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    def add(
        group: Any, flag: str, parse: Callable[[str], Any], metavar: str, help_text: str
    ) -> None:
        group.add_argument(flag, type=flags.flag_type(parse), metavar=metavar, help=help_text)

    flags.add_from(parser, "They are pooled with the data folder's.")
    parser.add_argument(
        "--include-unverified", action="store_true", help="Also use rows that have no record."
    )
    add(
        parser,
        "--min-tokens-per-second",
        values.number(float, 0, 1e6),
        "N",
        "Leave out slower models.",
    )
    parser.add_argument(
        "--context",
        "--num-ctx",
        type=flags.flag_type(values.number(int, 1, 1 << 24)),
        metavar="N",
        help=f"Tokens that must fit. Default: {advice.USUAL_CONTEXT_TOKENS}",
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
    flags.add_token_env(parser)
    flags.add_data_dir(parser)
    flags.add_machine(parser)
    parser.set_defaults(min_tokens_per_second=0)


def run(options: argparse.Namespace) -> int:
    context = options.context or advice.USUAL_CONTEXT_TOKENS
    terminal = Terminal()
    wished = wishes.described_model(options.params, options.active_params, options.quant)
    sources = Sources(options.data_dir, terminal.warn, options.token_env)
    pooled = [
        run.record for run in merged([*sources.local, *sources.select(options.sources or ())])
    ]
    records = [r for r in pooled if options.include_unverified or not dig(r.params, UNVERIFIED)]
    here = None
    if not options.machine:
        here = msgspec.to_builtins(inventory_now(flags.probe_settings(options)))
    records = split_by_gpus(records, here)
    machines, measured = machines_in(records), advice.measurements(records)
    base = (
        _this_machine(here, machines) if here else wishes.named_machine(options.machine, machines)
    )
    speeds = Speeds(advice.sightings(measured), machines)
    changes = wishes.Changes(*(vars(options)[name] for name in wishes.Changes._fields))
    machine = wishes.changed_machine(base, changes, machines)
    installed = dict(_installed(options.url, terminal))
    described = installed | ({wished.name: wished} if wished else {})
    rows = advice.advise_all(described, measured, (base, machine), context, speeds)
    if not rows:
        raise UsageError(
            "There is no model to judge. Install one, add --from DATA, or give --params 8B."
        )
    for row in rows:
        row.installed = row.model in installed
        row.fits &= not (options.context and row.longest_context)
    least = options.min_tokens_per_second
    field = "full_context_tokens_per_second" if options.context else "tokens_per_second"
    kept = advice.ranked([row for row in rows if (getattr(row, field) or 0) >= least])
    notes = list(notes_on(rows, kept, speeds))
    notes += advice.failures(records, machine, {row.model for row in rows})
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


def _giga(text: str) -> float:
    return values.number(float, 0, 1e6)(re.sub(r"(?i)\s*g(i?b)?(/s)?$", "", text))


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


def _this_machine(inventory: dict[str, Any], machines: dict[str, Machine]) -> Machine:
    base = machine_from(
        inventory["host_id"] or inventory["hostname"], inventory["hostname"], inventory
    )
    base.bandwidths |= machines[base.id].bandwidths if base.id in machines else {}
    return base
