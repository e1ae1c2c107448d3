"""The metrics of owners and their usage."""

from rigscope_exporter.probes.readings import Holder, Metric

USAGE_LABELS = ("user", "account", "workload_namespace")
IDLE_UTILIZATION = 0.02

_HELD = ("mig_instance", *Holder._fields)

# fmt: off
USAGE_METRICS = (
    Metric("gpu_allocation_info", "1 for each owner that holds the GPU, or a MIG instance of it.",
           _HELD),
    Metric("gpu_allocation_idle_seconds",
           "For how long the GPU or instance has been idle without a break while this owner held "
           "it. 0 while it works, and absent if that is unknown.", _HELD),
    Metric("gpu_last_owner_info",
           "The GPU's newest owner. It stays after the job has ended. A GPU has at most one.",
           Holder._fields),
    Metric("usage_gpu_seconds_total", "GPU time that the owner held.", USAGE_LABELS),
    Metric("usage_idle_gpu_seconds_total",
           f"The part of that time in which utilisation was below {IDLE_UTILIZATION:.0%}.",
           USAGE_LABELS),
    Metric("usage_energy_joules_total", "Energy that the GPUs used while the owner held them.",
           USAGE_LABELS),
    Metric("usage_start_timestamp_seconds", "When the owner's usage counters started from zero.",
           USAGE_LABELS),
    Metric("allocation_files_unreadable",
           "Allocation files that are ignored. The exporter's log gives the reason."),
)
# fmt: on
