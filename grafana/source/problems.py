"""What is wrong now, straight from the metrics, so that it shows without the alert rules."""

from collections.abc import Callable, Sequence

from grafana.source.panels import BAD, GOOD, MOST_ROWS, WARNING, About, Column, Panel, listing
from grafana.source.queries import joined, labelled, renamed, with_hostname
from grafana.source.runs import NODE

_Problem = tuple[int, str, str, str]  # how bad, what it is, what to do, and its query

_DOWN, _DEGRADED = 2, 1
_LEVELS = {str(_DOWN): ("● fault", BAD), str(_DEGRADED): ("● degraded", WARNING)}
_FATAL_ACTIONS = "reset_gpu|reboot_host|check_power_cabling|ecc_workflow|nvlink_workflow"


def _recent_xids(actions: str) -> str:
    return (
        "time() - rigscope_gpu_xid_last_timestamp_seconds{@} < 3600 "
        f"and on (instance, uuid, xid) rigscope_gpu_xid_info{{@, {actions}}}"
    )


# In a query, `{@}` selects the nodes. Its series are those at fault.
# fmt: off
_NODE_PROBLEMS = (
    (_DOWN, "Its exporter does not answer", "Check the node, then the service",
     "up{@} == 0 and on (instance) last_over_time(rigscope_exporter_info{@}[1h])"),
    (_DOWN, "It has fewer GPUs than declared", "See dmesg and lspci",
     "rigscope_expected_gpus{@} > on (instance) (count by (instance) (rigscope_gpu_up{@}) "
     "or on (instance) 0 * rigscope_expected_gpus{@})"),
    (_DOWN, "It has fewer RDMA ports up than declared", "See the Fabric dashboard",
     "rigscope_expected_hca_ports{@} > on (instance) (sum by (instance) (rigscope_hca_up{@}) "
     "or on (instance) 0 * rigscope_expected_hca_ports{@})"),
)
_PROBE_PROBLEMS = (
    (_DOWN, "The probe is down", "The Node dashboard says why",
     'rigscope_probe_status{@, reason!~"ok|no_device|disabled|starting"}'),
)
_GPU_PROBLEMS = (
    (_DOWN, "Lost or hung", "Drain the node, and see dmesg", "rigscope_gpu_up{@} == 0"),
    (_DOWN, "Uncorrected memory errors", "Drain it, and reset the GPU",
     'rigscope_gpu_ecc_errors_total{@, type="uncorrected"} > 0'),
    (_DOWN, "A memory row waits for a reset", "Drain it, and reset the GPU",
     "rigscope_gpu_remap_pending{@} == 1"),
    (_DOWN, "A memory row could not be replaced", "Replace the GPU",
     "rigscope_gpu_remap_failed{@} == 1"),
    (_DOWN, "The driver asks for a reset or reboot", "Drain it, and see nvidia-smi -q",
     "rigscope_gpu_recovery_action{@} > 0"),
    (_DOWN, "A fatal XID in the last hour", "The Node dashboard has its action",
     _recent_xids(f'action=~"{_FATAL_ACTIONS}"')),
    (_DEGRADED, "An XID in the last hour", "The Node dashboard has its action",
     _recent_xids(f'action!~"{_FATAL_ACTIONS}|ignore"')),
    (_DEGRADED, "Slowed down by heat", "Check its cooling",
     'rigscope_gpu_throttled{@, reason=~"sw_thermal|hw_thermal"} == 1'),
    (_DEGRADED, "Too few PCIe lanes under load", "Reseat it and its riser",
     "rigscope_gpu_pcie_width{@} < rigscope_gpu_pcie_max_width{@} "
     "and rigscope_gpu_utilization_ratio{@} > 0.3 "
     'unless on (instance, uuid) rigscope_gpu_info{@, model=~".*(Laptop|Max-Q Design|Mobile).*"}'),
    (_DEGRADED, "Fewer NVLinks up than its peers", "Reset the node's GPUs",
     "gpu:rigscope_gpu_nvlink_up:sum{@} > 0 and gpu:rigscope_gpu_nvlink_up:sum{@} "
     "< on (instance) group_left () max by (instance) (gpu:rigscope_gpu_nvlink_up:sum{@})"),
)
_PORT_PROBLEMS = (
    (_DOWN, "The port went down", "Check its cable and the switch",
     "rigscope_hca_up{@} == 0 and (rigscope_hca_up{@} offset 5m == 1 "
     "or port:rigscope_hca_last_up:timestamp{@} or max_over_time(rigscope_hca_up{@}[5m]) == 1)"),
    (_DEGRADED, "Slower than declared", "Reseat or replace its cable",
     "rigscope_hca_rate_bytes_per_second{@} < on (instance) group_left () "
     "rigscope_expected_hca_rate_bytes_per_second{@} and rigscope_hca_up{@} == 1"),
)
# fmt: on


def problems(nodes: str, *, ports_only: bool = False) -> str:
    """A series for each, whose value is how bad it is."""
    groups: tuple[tuple[Sequence[_Problem], Callable[[str], str]], ...] = (
        (_NODE_PROBLEMS, lambda query: labelled(query, part="node")),
        (_PROBE_PROBLEMS, lambda query: renamed(query, "part", "probe")),
        (_GPU_PROBLEMS, lambda query: renamed(query, "part", "gpu", "GPU $1")),
        (_PORT_PROBLEMS, lambda query: joined(query, "part", "device", "port", gap="/")),
    )
    return " or ".join(
        labelled(
            f"{level} * group by (instance, part) ({name(query.replace('{@', '{' + nodes))})",
            problem=words,
            cure=cure,
        )
        for table, name in groups[-1 if ports_only else 0 :]
        for level, words, cure, query in table
    )


def problem_count(nodes: str, *, ports_only: bool = False) -> str:
    """Absent with no exporter at all, which is not the same as no problem."""
    return (
        f"count({problems(nodes, ports_only=ports_only)}) or 0 * "
        f"group(rigscope_exporter_info{{{nodes}}})"
    )


def problem_table(nodes: str, size: tuple[int, int]) -> Panel:
    worst = f"sort_desc(topk({MOST_ROWS}, {with_hostname(problems(nodes))}))"
    fine = labelled(
        f"0 * group(rigscope_exporter_info{{{nodes}}})",
        hostname=" ",
        part="-",
        problem="Nothing is wrong",
        cure="-",
    )
    return listing(
        About(
            "What is wrong",
            "Devices and nodes at fault now, the worst first. Click a node to see it.",
            when_empty="No exporter is scraped",
        ),
        [
            Column(
                "State",
                f"{worst} or on () {fine}",
                width=110,
                meanings=_LEVELS | {"0": ("● fine", GOOD)},
            ),
            *([NODE] if "$instance" not in nodes else []),
            Column("Part", label="part", width=95),
            Column("Problem", label="problem"),
            Column("What to do", label="cure"),
        ],
        size=size,
    )
