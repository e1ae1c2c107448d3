"""Makes the runs of one command: each load that the user asked for, or a search."""

from collections.abc import Sequence

from rigscope.run.context import PlanContext
from rigscope.run.workload import Job, Outcome, Runs
from rigscope.workloads.serving.find_max import find_max
from rigscope.workloads.serving.objective import missed_objectives
from rigscope.workloads.serving.settings import ServingSettings


def conduct(
    jobs: Sequence[Job[ServingSettings]], runs: Runs[ServingSettings], _: PlanContext
) -> Outcome:
    if jobs[0].settings.find_max:
        return find_max(jobs, runs)
    missed = missed_objectives(runs.run_all(jobs))
    return Outcome(runs.records, missed, has_missed_objective=bool(missed))
