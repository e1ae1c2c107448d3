"""`rigscope baseline`."""

from rigscope.run.workload import Figures, Workload
from rigscope.workloads.baseline.measure import METRICS, measure
from rigscope.workloads.baseline.plan import plan
from rigscope.workloads.baseline.settings import BaselineSettings

WORKLOAD = Workload("baseline", BaselineSettings, measure, Figures(METRICS), plan=plan)
