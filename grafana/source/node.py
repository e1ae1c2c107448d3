"""The Node dashboard: what this machine is doing."""

from grafana_foundation_sdk.builders import dashboard

from grafana.source import hardware
from grafana.source.boards import board, node_variables, run_regions
from grafana.source.hardware import NO_GPU, by_gpu
from grafana.source.panels import (
    BAD,
    GOOD,
    QUIET,
    WARNING,
    About,
    Column,
    Panel,
    figure,
    graph,
    listing,
)
from grafana.source.problems import problem_count, problem_table
from grafana.source.queries import HERE, here, joined, latest, rate_here
from grafana.source.runs import run_table
from rigscope_exporter.probes.readings import REASONS

_BASELINES = 'hostname="$hostname", kind="baseline", subject="cpu", case="matrix=2048"'
_COLOURS = {"ok": GOOD, "no_device": QUIET, "disabled": QUIET, "starting": QUIET}


def _baseline(title: str, limits: str, unit: str, metric: str) -> Panel:
    """A tile with the newest baseline, whichever variant it has."""
    newest = f"topk(1, rigscope_case_timestamp_seconds{{{_BASELINES}}})"
    about = About(
        title,
        f"From `rigscope baseline`. This limits how fast the CPU can {limits}.",
        unit,
        "Not run yet",
    )
    return figure(about, f"{latest(metric, _BASELINES)} and on (variant) {newest}")


def _summary() -> list[Panel]:
    cpu = "host_cpu_seconds_total"
    idle = rate_here(cpu, 'mode=~"idle|iowait"')
    states = {str(reason): (text, _COLOURS.get(reason, BAD)) for reason, text in REASONS.items()}
    free = f"{here('host_memory_available_bytes')} / {here('host_memory_total_bytes')}"
    return [
        figure(
            About("Problems", "The number of current problems on this node."),
            problem_count(HERE),
            zero_is_good=True,
        ),
        figure(
            About("GPU utilisation", "Mean utilisation of the GPUs now.", "percentunit", "No GPU"),
            f"avg({here('gpu_utilization_ratio')})",
        ),
        figure(
            About("CPU utilisation", "Share of all CPUs' time spent working.", "percentunit"),
            f"1 - sum({idle}) / sum({rate_here(cpu)})",
        ),
        figure(
            About(
                "Memory used", "Share of memory that is not available to programs.", "percentunit"
            ),
            f"1 - {free}",
        ),
        _baseline(
            "Memory bandwidth", "generate tokens", "Bps", "memory_bandwidth_bytes_per_second"
        ),
        _baseline("Matrix throughput", "process a prompt", "flops", "matmul_flops_per_second"),
        problem_table(HERE, (14, 7)),
        listing(
            About("Probes", "The state of each probe. A red row says what to do."),
            [
                Column("", here("probe_status")),
                Column("Probe", label="probe", width=90),
                Column("State", label="reason", meanings=states),
            ],
            size=(10, 7),
        ),
    ]


def _gpu_table() -> Panel:
    def each(query: str, join: str = "max") -> str:
        return f"{join} by (gpu) ({query})"

    hot = here("gpu_throttled", 'reason=~"sw_thermal|hw_thermal"')
    capped = here("gpu_throttled", 'reason="sw_power_cap"')
    state = f"({each(hot)} == 1) * 2 or ({each(capped)} == 1) * 3 or {each(here('gpu_up'))}"
    states = {
        "0": ("down", BAD),
        "1": ("not throttled", GOOD),
        "2": ("too hot", WARNING),
        "3": ("power limit", QUIET),
    }
    clock, most = (
        each(here(name, 'clock="sm"')) for name in ("gpu_clock_hertz", "gpu_clock_max_hertz")
    )
    lanes = f"{each(here('gpu_pcie_max_width'))} - {each(here('gpu_pcie_width'))}"
    links = here("gpu_nvlink_up")
    return listing(
        About(
            "GPUs",
            "One row for each GPU. Clock is a share of the maximum. "
            "An idle GPU may use fewer PCIe lanes.",
            when_empty=f"{NO_GPU}. The probes above say why.",
        ),
        [
            Column("GPU", label="gpu", width=55),
            Column("State", state, width=115, meanings=states),
            Column("Utilisation", each(here("gpu_utilization_ratio")), unit="percentunit"),
            Column(
                "Memory",
                f"{each(here('gpu_memory_used_bytes'))} / {each(here('gpu_memory_total_bytes'))}",
                unit="percentunit",
                limits=(0.98, 2),
            ),
            Column("Power", each(here("gpu_power_watts")), unit="watt"),
            Column(
                "Temperature",
                each(here("gpu_temperature_celsius")),
                unit="celsius",
                limits=(83, 89),
            ),
            Column("Clock", f"{clock} / {most}", unit="percentunit"),
            Column("PCIe lanes lost", lanes, limits=(1, 99)),
            Column("NVLinks down", each(f"1 - {links}", "sum"), limits=(1, 99)),
            Column(
                "Uncorrected ECC errors",
                each(here("gpu_ecc_errors_total", 'type="uncorrected"')),
                width=185,
                limits=(1, 1),
            ),
        ],
        size=(24, 10),
        sort="GPU",
    )


def _owners() -> Panel:
    owners = "gpu, user, command, slurm_job, workload_pod, workload_container"
    held = f"sum by ({owners}) ({here('gpu_processes')})"
    who = joined(held, "who", "user", "command", "slurm_job", "workload_pod", "workload_container")
    return listing(
        About(
            "Who is using the GPUs",
            "Each GPU's processes, by user, command, Slurm job and pod.",
            when_empty="No GPU process is visible",
        ),
        [Column("", who), Column("GPU", label="gpu", width=55), Column("Owner", label="who")],
        size=(12, 5),
        sort="GPU",
    )


def _xids() -> Panel:
    return listing(
        About(
            "XID errors",
            "XID errors since the exporter started, with the action that NVIDIA recommends. "
            "Some XIDs appear only in dmesg.",
            when_empty="None reported",
        ),
        [
            Column("", here("gpu_xid_info")),
            Column("GPU", label="gpu", width=55),
            Column("XID", label="xid", width=60),
            Column("Action", label="action"),
        ],
        size=(12, 5),
    )


def _links() -> list[Panel]:
    def both_ways(link: str) -> str:
        ways = (f"gpu_{link}_{way}_bytes" for way in ("transmit", "receive"))
        return " + ".join(
            f"({rate_here(f'{way}_total')} or {here(f'{way}_per_second')})"
            if link == "pcie"
            else rate_here(f"{way}_total")
            for way in ways
        )

    errors = {
        "PCIe replays": "gpu_pcie_replays_total",
        "NVLink": "gpu_nvlink_errors_total",
        "ECC": "gpu_ecc_errors_total",
    }
    inside = {
        "multiprocessors": "gpu_sm_active_ratio",
        "tensor cores": "gpu_tensor_active_ratio",
        "memory bus": "gpu_memory_bandwidth_ratio",
    }
    return [
        by_gpu(
            "NVLink traffic",
            "Sent and received, over all of a GPU's links.",
            "Bps",
            both_ways("nvlink"),
        ).no_value("No NVLink"),
        by_gpu("PCIe traffic", "Sent and received.", "Bps", both_ways("pcie")),
        graph(
            About(
                "Link and memory errors",
                "Errors per second, over all GPUs. Continuous errors mean a fault.",
                "short",
                NO_GPU,
            ),
            {name: f"sum({rate_here(metric)})" for name, metric in errors.items()},
        ),
        graph(
            About(
                "SM, tensor and memory activity",
                "A busy memory bus with idle tensor cores means that bandwidth is the limit.",
                "percentunit",
                "Needs Hopper or later",
            ),
            {name: f"avg({here(metric)})" for name, metric in inside.items()},
        ),
        *hardware.rdma_traffic(width=8),
    ]


def _host() -> list[Panel]:
    free, size = here("host_filesystem_available_bytes"), here("host_filesystem_size_bytes")
    network = {
        title: f"sum({rate_here(f'host_network_{way}_bytes_total')})"
        for title, way in (("received", "receive"), ("sent", "transmit"))
    }
    return [
        *hardware.host_work(),
        graph(
            About(
                "Load",
                "Tasks that are ready to run. If the load is above the CPU count, tasks wait.",
                "short",
            ),
            {"load, 1 minute": here("host_load1"), "CPUs": here("host_cpus")},
        ),
        graph(
            About("Disk space used", "How full each local filesystem is.", "percentunit"),
            {"{{mountpoint}}": f"1 - {free} / {size}"},
        ),
        graph(
            About("Network", "Traffic through the kernel. RDMA traffic is not included.", "Bps"),
            network,
        ),
    ]


def build() -> dashboard.Dashboard:
    runs = 'rigscope_run_info and on (instance, run_id) rigscope_run_node{hostname="$hostname"}'
    rows = {
        "": [*_summary(), _gpu_table(), _owners(), _xids()],
        "GPUs": hardware.gpu_work(),
        "Host and runs": [*_host(), run_table(runs, "No runs yet: run rigscope baseline")],
        "Temperature, power, memory, NVLink, PCIe and RDMA...": [*hardware.gpu_levels(), *_links()],
    }
    return board(
        "Node",
        "What is this machine doing?",
        since="now-15m",
        variables=node_variables(),
        rows=rows,
    ).annotation(run_regions())
