"""`recommend`'s answer in the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from rigscope.results.facts import ALL_ON_GPU
from rigscope.terminal.console import plain
from rigscope.terminal.tables import new_table
from rigscope.tools.recommend.advice import (
    BANDWIDTH_UNKNOWN,
    EXPERTS_UNKNOWN,
    MEMORY_UNKNOWN,
    Advice,
)
from rigscope.tools.recommend.machines import Machine
from rigscope.tools.recommend.speed import BUILT_IN_BASES, LEAST_HOSTS, Speeds
from rigscope_exporter.records.units import format_quantity

_LONGEST_NAME, _MOST_NAMED = 40, 8
_MISSING = {
    MEMORY_UNKNOWN: "The data does not give this machine's memory. Give --ram and --vram.",
    BANDWIDTH_UNKNOWN: (
        "Some speeds need a device's bandwidth. Give --cpu-bandwidth or --gpu-bandwidth, or "
        "for this machine's own devices run `rigscope baseline`."
    ),
    EXPERTS_UNKNOWN: (
        "Ollama does not say how many experts a safetensors model uses, so its speed is unknown. "
        "Measure it with `rigscope ollama`, or describe it with --params and --active-params."
    ),
}


def report(
    machine: Machine, rows: Sequence[Advice], context_tokens: int, notes: Sequence[str]
) -> Iterator[RenderableType]:
    sizes = (("RAM", machine.ram_bytes), ("VRAM", machine.vram_bytes))
    facts = [machine.kinds["gpu"]] if "gpu" in machine.kinds else []
    facts += [f"{format_quantity(size, 'bytes')} {name}" for name, size in sizes if size]
    facts += [
        f"{device.upper()} {format_quantity(found.bytes_per_second, 'bytes/s')} ({found.source})"
        for device, found in machine.bandwidths.items()
    ]
    yield plain(f"{machine.name}: {', '.join(facts)}", "bold")
    table = new_table(
        "Model", "Memory", "Runs on", "tok/s", "Range", f"At {context_tokens}", "", numbers=True
    )
    for column in table.columns[1:]:
        column.no_wrap = True
    for row in rows:
        memory = format_quantity(row.memory_bytes, "bytes") if row.memory_bytes else "-"
        if row.memory_is_guessed:
            memory = f"~{memory}"
        spread = f"{_speed(row.low)}-{_speed(row.high)}" if row.low != row.high else "-"
        speeds = (_speed(row.tokens_per_second), spread, _speed(row.full_context_tokens_per_second))
        name = plain(f"{row.model}*" if row.installed else row.model)
        if name.cell_len > _LONGEST_NAME:  # keep the end, which has the tag
            name = plain(f"…{name.plain[1 - _LONGEST_NAME :]}")
        table.add_row(
            name, memory, _place(row), *speeds, row.source or "", style="" if row.fits else "dim"
        )
    if rows:
        yield table
        yield plain(" ".join(_legend(rows)), "dim")
    yield from (plain(note, "yellow") for note in notes)


def _legend(rows: Sequence[Advice]) -> Iterator[str]:
    if any(row.installed for row in rows):
        yield "* marks an installed model."
    if any(row.memory_is_guessed for row in rows):
        yield "~ marks a size that is estimated from the parameter count."
    yield "Memory is calculated, and does not include Ollama's own processes."
    yield "tok/s is for a short conversation. The speed at a full context is always predicted."


def notes_on(rows: Sequence[Advice], kept: Sequence[Advice], speeds: Speeds) -> Iterator[str]:
    if left_out := [row for row in rows if row not in kept]:
        named = ", ".join(f"{row.model} ({_why_not(row)})" for row in left_out[:_MOST_NAMED])
        yield f"Left out: {named}, ..." if len(left_out) > _MOST_NAMED else f"Left out: {named}."
    for row in kept:
        if row.longest_context:
            yield f"{row.model} holds only {row.longest_context:,} tokens."
    if len(cases := {row.case for row in kept if row.case}) > 1:
        yield f"The measured rows come from different cases: {'; '.join(sorted(cases))}."
    bases = {row.basis for row in rows}
    yield from (note for basis, note in _MISSING.items() if basis in bases)
    yield from _notes_on_accuracy(rows, speeds)


def _notes_on_accuracy(rows: Sequence[Advice], speeds: Speeds) -> Iterator[str]:
    if bases := sorted({row.basis for row in rows if row.source == "predicted"}):
        yield f"Predictions are based on {'; '.join(bases)}."
    if found := speeds.accuracy:
        yield (
            f"With each of {found.hosts} hosts left out in turn, {found.predictions} predictions "
            f"were off by {found.median_error:.0%} at the median, and nine in ten by under "
            f"{found.p90_error:.0%}."
        )
    elif any(row.source == "predicted" and row.basis not in BUILT_IN_BASES for row in rows):
        yield (
            f"Too little data to estimate the prediction error. It needs runs and bandwidths from "
            f"{LEAST_HOSTS} hosts, and there are runs from {len(speeds.hosts)}."
        )


def _why_not(row: Advice) -> str:
    if not row.fits:
        return _place(row)
    return "too slow" if row.tokens_per_second else "speed unknown"


def _speed(value: float | None) -> str:
    return "-" if value is None else f"{value:.{1 if value < 100 else 0}f}"


def _place(row: Advice) -> str:
    if row.basis == MEMORY_UNKNOWN:
        return "unknown"
    if not row.fits:
        return "too short" if row.longest_context else "too large"
    if (share := row.gpu_share) is None:
        return "unknown"
    if share >= ALL_ON_GPU:
        return "GPU"
    return f"{share:.0%} GPU" if share else "CPU"
