"""What is wrong now, straight from the metrics, so that it shows without the alert rules."""

from collections.abc import Callable, Sequence

from grafana.source.panels import BAD, GOOD, MOST_ROWS, WARNING, About, Column, Panel, listing
from grafana.source.queries import joined, labelled, renamed, with_hostname
from grafana.source.runs import NODE

_Problem = tuple[int, str, str, str]  # severity, description, fix, query
# Problems of one kind of part, and a function that labels a query with the part's name.
_Group = tuple[Sequence[_Problem], Callable[[str], str]]

_DOWN, _DEGRADED = 2, 1
_LEVELS = {str(_DOWN): ("● fault", BAD), str(_DEGRADED): ("● degraded", WARNING)}
_FATAL_ACTIONS = "reset_gpu|reboot_host|check_power_cabling|ecc_workflow|nvlink_workflow"


def _recent_xids(actions: str) -> str:
    return (
        "time() - rigscope_gpu_xid_last_timestamp_seconds{@} < 3600 "
        f"and on (instance, uuid, xid) rigscope_gpu_xid_info{{@, {actions}}}"
    )


# In a query, `{@}` selects the nodes. The query returns one series for each faulty device.
# fmt: off
_NODE_PROBLEMS = (
    (_DOWN, "The exporter does not answer", "Check the node and the exporter service",
     "up{@} == 0 and on (instance) last_over_time(rigscope_exporter_info{@}[1h])"),
    (_DOWN, "Fewer GPUs than expected", "Check dmesg and lspci",
     "rigscope_expected_gpus{@} > on (instance) (count by (instance) (rigscope_gpu_up{@}) "
     "or on (instance) 0 * rigscope_expected_gpus{@})"),
    (_DOWN, "Fewer active RDMA ports than expected", "See the Fabric dashboard",
     "rigscope_expected_hca_ports{@} > on (instance) (sum by (instance) (rigscope_hca_up{@}) "
     "or on (instance) 0 * rigscope_expected_hca_ports{@})"),
)
_PROBE_PROBLEMS = (
    (_DOWN, "The probe is down", "See Probes on the Node dashboard",
     'rigscope_probe_status{@, reason!~"ok|no_device|disabled|starting"}'),
)
_GPU_PROBLEMS = (
    (_DOWN, "The GPU is lost or hung", "Drain the node and check dmesg",
     "rigscope_gpu_up{@} == 0"),
    (_DOWN, "Uncorrected ECC errors", "Drain the node and reset the GPU",
     'rigscope_gpu_ecc_errors_total{@, type="uncorrected"} > 0'),
    (_DOWN, "A row remap is pending", "Drain the node and reset the GPU",
     "rigscope_gpu_remap_pending{@} == 1"),
    (_DOWN, "A row remap failed", "Replace the GPU",
     "rigscope_gpu_remap_failed{@} == 1"),
    (_DOWN, "The driver asks for a reset or reboot", "Drain the node and run nvidia-smi -q",
     "rigscope_gpu_recovery_action{@} > 0"),
    (_DOWN, "A fatal XID error in the last hour", "See XID errors on the Node dashboard",
     _recent_xids(f'action=~"{_FATAL_ACTIONS}"')),
    (_DEGRADED, "An XID error in the last hour", "See XID errors on the Node dashboard",
     _recent_xids(f'action!~"{_FATAL_ACTIONS}|ignore"')),
    (_DEGRADED, "Thermal throttling", "Check the GPU's cooling",
     'rigscope_gpu_throttled{@, reason=~"sw_thermal|hw_thermal"} == 1'),
    (_DEGRADED, "Too few PCIe lanes under load", "Reseat the GPU and its riser",
     "rigscope_gpu_pcie_width{@} < rigscope_gpu_pcie_max_width{@} "
     "and rigscope_gpu_utilization_ratio{@} > 0.3 "
     'unless on (instance, uuid) rigscope_gpu_info{@, model=~".*(Laptop|Max-Q Design|Mobile).*"}'),
    (_DEGRADED, "Fewer NVLinks up than the other GPUs", "Reset the node's GPUs",
     "gpu:rigscope_gpu_nvlink_up:sum{@} > 0 and gpu:rigscope_gpu_nvlink_up:sum{@} "
     "< on (instance) group_left () max by (instance) (gpu:rigscope_gpu_nvlink_up:sum{@})"),
)
_PORT_PROBLEMS = (
    (_DOWN, "The port went down", "Check the cable and the switch",
     "rigscope_hca_up{@} == 0 and (rigscope_hca_up{@} offset 5m == 1 "
     "or port:rigscope_hca_last_up:timestamp{@} or max_over_time(rigscope_hca_up{@}[5m]) == 1)"),
    (_DEGRADED, "The link rate is lower than expected", "Reseat or replace the cable",
     "rigscope_hca_rate_bytes_per_second{@} < on (instance) group_left () "
     "rigscope_expected_hca_rate_bytes_per_second{@} and rigscope_hca_up{@} == 1"),
)
# fmt: on


def problems(nodes: str, *, ports_only: bool = False) -> str:
    """One series for each problem. Its value is the severity."""
    ports: _Group = (_PORT_PROBLEMS, lambda query: joined(query, "part", "device", "port", gap="/"))
    everything: tuple[_Group, ...] = (
        (_NODE_PROBLEMS, lambda query: labelled(query, part="node")),
        (_PROBE_PROBLEMS, lambda query: renamed(query, "part", "probe")),
        (_GPU_PROBLEMS, lambda query: renamed(query, "part", "gpu", "GPU $1")),
        ports,
    )
    groups = (ports,) if ports_only else everything
    return " or ".join(
        labelled(
            f"{level} * group by (instance, part) ({name(query.replace('{@', '{' + nodes))})",
            problem=words,
            fix=fix,
        )
        for table, name in groups
        for level, words, fix, query in table
    )


def problem_count(nodes: str, *, ports_only: bool = False) -> str:
    """Absent, not 0, when no exporter is scraped: then nothing is known about problems."""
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
        fix="-",
    )
    return listing(
        About(
            "What is wrong",
            "The devices and nodes that have a problem now, worst first. Click a node to open it.",
            when_empty="No exporter is scraped",
        ),
        [
            Column(
                "State",
                f"{worst} or on () {fine}",
                width=110,
                meanings=_LEVELS | {"0": ("● healthy", GOOD)},
            ),
            *([NODE] if "$instance" not in nodes else []),
            Column("Part", label="part", width=95),
            Column("Problem", label="problem"),
            Column("What to do", label="fix"),
        ],
        size=size,
    )
