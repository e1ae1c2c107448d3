"""`rigscope watch`."""

from rigscope.run.workload import Figures, Workload
from rigscope.workloads.watch.measure import measure
from rigscope.workloads.watch.plan import check, plan
from rigscope.workloads.watch.settings import WatchSettings

WORKLOAD = Workload(
    "watch",
    WatchSettings,
    measure,
    Figures(headlines=("duration_seconds",), columns=("peak_ram_bytes", "peak_gpu_memory_bytes")),
    plan=plan,
    check=check,
    shares_terminal=True,
    usage="%(prog)s [options] -- COMMAND...\n       %(prog)s [options] --pid PID",
)
