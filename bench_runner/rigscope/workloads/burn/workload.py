"""`rigscope burn`, which `rigscope check --burn` runs too."""

from collections.abc import Sequence

from rigscope.run.context import PlanContext
from rigscope.run.workload import Figures, Job, Outcome, Runs, Workload
from rigscope.workloads.burn.findings import RULES, problems_of
from rigscope.workloads.burn.measure import measure
from rigscope.workloads.burn.plan import plan
from rigscope.workloads.burn.rounds import METRICS
from rigscope.workloads.burn.settings import BurnSettings
from rigscope.workloads.burn.view import view
from rigscope.workloads.train.launcher import rank_info


def _conduct(
    jobs: Sequence[Job[BurnSettings]], runs: Runs[BurnSettings], _: PlanContext
) -> Outcome:
    """Like `rigscope check`, it exits 1 on any problem."""
    records = runs.run_all(jobs)
    return Outcome(records, has_missed_objective=any(map(problems_of, records)))


WORKLOAD = Workload(
    "burn",
    BurnSettings,
    measure,
    Figures(tuple(METRICS.values())),
    plan=plan,
    conduct=_conduct,
    view=view,
    rules=RULES,
    is_recorded=lambda: rank_info().rank == 0,
)
