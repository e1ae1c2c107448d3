"""`rigscope baseline`."""

from rigscope.run.workload import Figures, Workload
from rigscope.workloads.baseline.kernel import BANDWIDTH, MATMUL, PRECISIONS
from rigscope.workloads.baseline.measure import NOMINAL_SHARES, measure
from rigscope.workloads.baseline.plan import plan
from rigscope.workloads.baseline.settings import BaselineSettings

_FIGURES = Figures(
    headlines=(BANDWIDTH, MATMUL),
    columns=(*(f"matmul_{name}_flops_per_second" for name in PRECISIONS), *NOMINAL_SHARES.values()),
)

WORKLOAD = Workload("baseline", BaselineSettings, measure, _FIGURES, plan=plan)
