"""Training runs as tables, and the verdict on the whole plan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import Any

from msgspec import structs
from rich.console import RenderableType
from rich.text import Text

from rigscope.run.notes import notes
from rigscope.terminal.console import plain
from rigscope.terminal.tables import figure, new_table
from rigscope.workloads.train.settings import OUT_OF_MEMORY
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import format_quantity

_MEASURED = {
    "Start-up": "startup_seconds",
    "Warm-up": "warmup_seconds",
    "Epoch": "epoch_seconds",
    "Step": "step_seconds",
    "  data or rollout": "step_data_seconds",
    "  update": "step_update_seconds",
    "Samples per second": "samples_per_second",
    "Tokens per second": "tokens_per_second",
    "Compute used": "flops_utilization_ratio",
    "First loss": "first_loss",
    "Last loss": "last_loss",
    "First return": "first_episode_return",
    "Last return": "last_episode_return",
    "Mean VRAM": "mean_vram_bytes",
    "Peak VRAM": "peak_vram_bytes",
    "Peak RAM": "peak_ram_bytes",
    "All-reduce bus": "allreduce_bus_bandwidth_bytes_per_second",
}
_PROJECTED = "projected_training_seconds"
_PACES = {"faster": "faster than", "close": "close to", "slower": "slower than"}
_VERDICTS = {
    "feasible": ("Feasible on this machine: within {feasible_weeks:g} weeks.", "green"),
    "caution": ("Caution: over {feasible_weeks:g} weeks. Consider a larger GPU.", "yellow"),
    "rent": ("Rent a larger GPU: over {caution_weeks:g} weeks on this machine.", "red"),
}


def report(records: Sequence[Record], _: int) -> Iterator[RenderableType]:
    """A column for each model."""
    if len(records) > 1 and all((r.params or {}).get("find_batch_size") for r in records):
        yield from _trials(records)
        return
    shown = [r for r in records if r.status != "failed" and "step_seconds" in r.metrics]
    rows = {title: [figure(r, metric) for r in shown] for title, metric in _MEASURED.items()}
    rows["Target epochs"] = [str((r.params or {}).get("target_epochs", "-")) for r in shown]
    rows["Projected"] = [figure(record, _PROJECTED) for record in shown]
    rows["  likely from"] = [figure(record, _PROJECTED, "ci_low") for record in shown]
    rows["  likely to"] = [figure(record, _PROJECTED, "ci_high") for record in shown]
    rows["  energy"] = [figure(record, "projected_energy_joules") for record in shown]
    rows["  cost"] = [figure(record, "projected_cost") for record in shown]
    if shown:
        table = new_table(
            plain(shown[0].variant or ""), *(plain(r.subject) for r in shown), numbers=True
        )
        for title, cells in rows.items():
            if set(cells) != {"-"}:
                table.add_row(title, *cells, style="bold" if title == "Projected" else "")
        yield table
        yield from map(_what_was_projected, (r for r in shown if _PROJECTED in r.metrics))
    yield from notes(records)


def _trials(records: Sequence[Record]) -> Iterator[RenderableType]:
    """A row for each batch size that `--find-batch-size` tried."""
    by_batch = defaultdict(list)
    for record in records:
        by_batch[record.subject, (record.params or {})["batch_size"]].append(record)
    memory = "Peak VRAM" if any("peak_vram_bytes" in r.metrics for r in records) else "Peak RAM"
    table = new_table("Model", "Batch", "Trials", "Samples/s", "Range", memory, numbers=True)
    for (model, batch), own in sorted(by_batch.items()):
        speeds = [r.metrics["samples_per_second"].value for r in own if r.status == "ok"]
        cells: list[str] = ["out of memory" if _ran_out(own[-1]) else own[-1].status]
        if len(speeds) == len(own):
            mean, least, most = (
                format_quantity(find(speeds), "number") for find in (geometric_mean, min, max)
            )
            spread = f"{least}-{most}" if len(own) > 1 else "-"
            cells = [mean, spread, figure(own[0], _MEASURED[memory])]
        table.add_row(plain(model), str(batch), str(len(own)), *cells)
    yield table
    yield from notes([structs.replace(r, limit=None) for r in records if not _ran_out(r)])


def _ran_out(record: Record) -> bool:
    return OUT_OF_MEMORY in (record.params or {})


def _what_was_projected(record: Record) -> Text:
    params = record.params or {}
    text = f"{record.subject}: projected to {params['total_steps']:,} steps"
    if "samples_per_epoch" in params:
        what = params["samples_are"]
        text = (
            f"{record.subject} ({params['parameter_count']:,} parameters): an epoch is "
            f"{params['steps_per_epoch']:,} steps, {params['samples_per_epoch']:,} {what}"
        )
        if size := params.get("dataset_size"):
            text += f"; projected to {size:,} {what} per epoch"
    return plain(f"{text}.", "dim")


def conclusion(summary: dict[str, Any]) -> Iterator[Text]:
    config, missing = summary["config"], [entry["model"] for entry in summary["failed"]]
    if summary["total_hours"] is None:
        return
    total = ", ".join(
        f"{_number(summary[f'total_{unit}'])} {unit}" for unit in ("hours", "days", "weeks")
    )
    without = f", without {' and '.join(missing)}" if missing else ""
    yield plain(f"Time to train the models one after another{without}: {total}.", "bold")
    if summary["pace"]:
        yield plain(
            f"That is {_PACES[summary['pace']]} the {config['projected_weeks']:g} weeks planned."
        )
    if (kwh := summary["total_energy_kwh"]) is not None:
        yield plain(f"Energy: {_number(kwh)} kWh, for the GPUs and CPUs that report energy.")
    if (cost := summary["total_cost"]) is not None:
        yield plain(f"Cost: {cost:,.2f}.")
    elif config["price_per_kwh"] is not None:
        yield plain("This machine does not report its energy, so the cost is unknown.", "yellow")
    message, style = _VERDICTS.get(
        summary["verdict"],
        ("There is no verdict, because some models were not measured.", "yellow"),
    )
    yield plain(message.format(**config), style)
    if not config["dataset_size"]:
        advice = "To project for your own data, give --dataset-size."
        yield plain(f"The projection is for the built-in epoch only. {advice}", "yellow")


def _number(value: float) -> str:
    return f"{value:.3g}" if 1e-4 <= value < 100 else format_quantity(value, "number")
