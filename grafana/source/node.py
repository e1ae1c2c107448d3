"""The Node dashboard: what is this machine doing, and for whom?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source import hardware, machine
from grafana.source.boards import board, node_variables, run_regions
from grafana.source.devices import device_table, process_table
from grafana.source.hardware import NO_GPU, by_gpu
from grafana.source.panels import BAD, GOOD, QUIET, About, Column, Panel, graph, listing
from grafana.source.problems import problem_table
from grafana.source.queries import HERE, here, rate_here
from grafana.source.runs import not_run, run_table
from grafana.source.xids import xid_table
from rigscope_exporter.probes.readings import REASONS

_COLOURS = {"ok": GOOD, "no_device": QUIET, "disabled": QUIET, "starting": QUIET}


def _probes() -> Panel:
    states = {str(reason): (text, _COLOURS.get(reason, BAD)) for reason, text in REASONS.items()}
    return listing(
        About("Probes", "The state of each of the exporter's probes. A red row says what to do."),
        [
            Column("", here("probe_status")),
            Column("Probe", label="probe", width=90),
            Column("State", label="reason", meanings=states),
        ],
        size=(8, 9),
        sort="Probe",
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
    rows = {
        "": [
            *machine.tiles(),
            problem_table(HERE, (14, 5)),
            xid_table((10, 5)),
            *hardware.use(),
            hardware.throttling(),
            device_table(),
        ],
        "GPU clocks, temperature, power, links and processes...": [
            *hardware.gpu_levels(),
            *_links(),
            process_table(),
        ],
        "RDMA traffic...": hardware.rdma_traffic(),
        "Host and runs": [
            *_host(),
            run_table(machine.RUNS, not_run("baseline"), width=16, height=9),
            _probes(),
        ],
    }
    return board(
        "Node",
        "What is this machine doing, and for whom?",
        since="now-15m",
        variables=node_variables(),
        rows=rows,
    ).annotation(run_regions())
