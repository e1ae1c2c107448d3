"""`rigscope train`. PyTorch is loaded only once the settings are known to be valid."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from rigscope.run.context import PlanContext, RunContext
from rigscope.run.results import Results
from rigscope.run.workload import Figures, Job, Outcome, Runs, Workload
from rigscope.system.files import write_output
from rigscope.workloads.pytorch import with_torch
from rigscope.workloads.train import view
from rigscope.workloads.train.figures import add_running_costs
from rigscope.workloads.train.findings import RULES
from rigscope.workloads.train.launcher import own_place
from rigscope.workloads.train.plan import models_in, plan
from rigscope.workloads.train.settings import TrainSettings
from rigscope.workloads.train.summary import summarise_training

_FIGURES = Figures(
    headlines=("samples_per_second", "step_seconds", "projected_training_seconds"),
    columns=("peak_vram_bytes", "projected_cost"),
    untested=(
        *("step_data_seconds", "step_update_seconds", "epoch_seconds"),
        "projected_energy_joules",
    ),
)


def _measure(settings: TrainSettings, context: RunContext) -> Results:
    results: Results = with_torch("train.measure").measure(settings, context)
    return results


def _conduct(
    jobs: Sequence[Job[TrainSettings]], runs: Runs[TrainSettings], context: PlanContext
) -> Outcome:
    """Trains each model, and then judges them as one plan."""
    first = jobs[0].settings
    config = first.as_asked() | {"models": [job.subject for job in jobs]}
    config["ranks"] = own_place().ranks
    try:
        runs.run_all(jobs)
    finally:
        summary = summarise_training(runs.records, config)
        # A command that measured nothing leaves an earlier summary alone.
        path = Path(first.output).expanduser()
        if any(record.status == "ok" for record in runs.records) or not path.exists():
            write_output(path, msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
            context.note(f"Wrote {path}.")
    return Outcome(runs.records, conclusion=list(view.conclusion(summary)))


WORKLOAD = Workload(
    "train",
    TrainSettings,
    _measure,
    _FIGURES,
    plan=plan,
    check=models_in,
    conduct=_conduct,
    review=add_running_costs,
    view=view.report,
    rules=RULES,
    advice={"gpu_starved": "Look at data loading, batch size and the CPU."},
    is_recorded=lambda: own_place().rank == 0,
)
