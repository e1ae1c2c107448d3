"""`rigscope train`. PyTorch is loaded only once the settings are known to be valid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rigscope.run.context import PlanContext, RunContext
from rigscope.run.results import Results
from rigscope.run.workload import Figures, Job, Outcome, Runs, Workload
from rigscope.workloads.pytorch import require_torch
from rigscope.workloads.train import view
from rigscope.workloads.train.figures import add_running_costs
from rigscope.workloads.train.find_batch import outcome_of, search_each
from rigscope.workloads.train.findings import RULES
from rigscope.workloads.train.launcher import rank_info
from rigscope.workloads.train.limit import training_limit
from rigscope.workloads.train.output import write_summary
from rigscope.workloads.train.plan import check, plan
from rigscope.workloads.train.settings import TrainSettings
from rigscope.workloads.train.summary import summarise_training

_FIGURES = Figures(
    headlines=("samples_per_second", "step_seconds", "projected_training_seconds"),
    columns=("tokens_per_second", "peak_vram_bytes", "projected_cost"),
    untested=(
        *("step_data_seconds", "step_update_seconds", "epoch_seconds"),
        "projected_energy_joules",
    ),
)


def _measure(settings: TrainSettings, context: RunContext) -> Results:
    require_torch()
    from rigscope.workloads.train.training import train  # noqa: PLC0415 - it imports torch

    with context.measuring() as results:
        train(settings, context, results)
    return results


def _conduct(
    jobs: Sequence[Job[TrainSettings]], runs: Runs[TrainSettings], context: PlanContext
) -> Outcome:
    """Trains each model, and then writes one summary for all of them."""
    planned = [job.settings for job in jobs]
    if planned[0].find_batch_size:
        searches = list(search_each(jobs, runs))
        planned[: len(searches)] = [search.settings for search in searches]
        summary = summarise_training(planned, [search.record for search in searches])
        summary["batch_sizes"] = {search.settings.model: search.summary() for search in searches}
        _write(summary, planned[0].output_path, context)
        return outcome_of(searches)
    try:
        runs.run_all(jobs)
    finally:
        summary = summarise_training(planned, runs.records)
        _write(summary, planned[0].output_path, context)
    return Outcome(runs.records, conclusion=list(view.conclusion(summary)))


def _write(summary: dict[str, Any], path: Path, context: PlanContext) -> None:
    """A command that measured nothing does not replace an earlier summary."""
    if summary["benchmarks"] or not path.exists():
        write_summary(path, summary)
        context.note(f"Wrote {path}.")


WORKLOAD = Workload(
    "train",
    TrainSettings,
    _measure,
    _FIGURES,
    plan=plan,
    check=check,
    conduct=_conduct,
    review=add_running_costs,
    limit=training_limit,
    view=view.report,
    rules=RULES,
    advice={"gpu_starved": "Look at data loading, batch size and the CPU."},
    is_recorded=lambda: rank_info().rank == 0,
)
