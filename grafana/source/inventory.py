"""The Inventory dashboard: what is running where?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source.boards import board, variable
from grafana.source.panels import BAD, GOOD, QUIET, About, Column, Panel, listing
from grafana.source.queries import joined
from grafana.source.runs import NODE, command
from rigscope_exporter.probes.registry import GPU_PROBES

_CHOSEN = 'rigscope_host_info{hostname=~"$hostname"}'


def _of_chosen(metric: str) -> str:
    return f"(rigscope_{metric} and on (instance) {_CHOSEN})"


def _machines() -> Panel:
    rows = f"group by (instance, hostname, cpu, os, kernel) ({_CHOSEN})"

    def figure(query: str) -> str:
        return f"{rows} * on (instance) group_left () max by (instance) ({query})"

    def count(metric: str, probes: str) -> str:
        """0 only if the probes have looked, and found no such hardware."""
        status = f'rigscope_probe_status{{probe=~"{probes}"'
        unsure = f'{status}, reason!~"ok|no_device"}}'
        none = f"0 * group by (instance) ({status}}}) unless on (instance) {unsure}"
        return figure(f"count by (instance) (rigscope_{metric}) or {none}")

    return listing(
        About(
            "Machines",
            "Every machine whose exporter answers.",
            when_empty="No exporter is scraped",
        ),
        [
            NODE,
            Column("CPU", label="cpu"),
            Column("CPUs", figure("rigscope_host_cpus"), width=70),
            Column("Memory", figure("rigscope_host_memory_total_bytes"), unit="bytes", width=100),
            Column("GPUs", count("gpu_up", "|".join(GPU_PROBES)), width=70),
            Column("RDMA ports", count("hca_up", "hca"), width=110),
            Column("System", label="os"),
            Column("Kernel", label="kernel"),
        ],
        size=(24, 7),
        sort="Node",
    )


def _versions(title: str, metric: str, name: str, version: str, when_empty: str) -> Panel:
    labels = f"{name}, {version}"
    counts = f"count by ({labels}) (group by (instance, {labels}) {_of_chosen(metric)})"
    return listing(
        About(
            title,
            "How many nodes have each version. Two rows with one name mean that versions differ.",
            when_empty=when_empty,
        ),
        [
            Column(name.title(), label=name),
            Column(version.title(), label=version, width=120),
            Column("Nodes", counts, width=70),
        ],
        size=(8, 7),
        sort=name.title(),
    )


def _deployments() -> Panel:
    labels = (
        "instance, deployment_id, hostname, deployment, model, engine, engine_version, quantization"
    )
    info = f'group by ({labels}) (rigscope_deployment_info{{hostname=~"$hostname"}})'
    seen, closed = "rigscope_deployment_last_seen_timestamp_seconds", "rigscope_deployment_closed"
    silent = f"(time() - {seen} > bool 3 * rigscope_deployment_heartbeat_interval_seconds + 30)"

    def figure(query: str) -> str:
        value = f"{info} * on (instance, deployment_id) group_left () ({query})"
        return joined(value, "what", "model", "quantization", "engine", "engine_version")

    states = {"0": ("running", GOOD), "1": ("silent", BAD), "2": ("closed", QUIET)}
    return listing(
        About(
            "Deployments",
            "Model servers that have announced themselves.",
            when_empty=f"None yet. Run: {command('announce NAME --from-server URL')}",
        ),
        [
            Column("Name", label="deployment", width=200),
            NODE,
            Column(
                "Last seen",
                f"1000 * {figure(seen)}",
                unit="dateTimeFromNow",
                width=150,
            ),
            Column(
                "State",
                figure(f"2 * ({closed} == 1) or {silent} or 0 * {seen}"),
                width=100,
                meanings=states,
            ),
            Column("Model and engine", label="what"),
        ],
        size=(24, 7),
        sort="Name",
    )


def build() -> dashboard.Dashboard:
    panels = [
        _machines(),
        _versions("GPUs", "gpu_info", "model", "driver", "No GPU"),
        _versions("RDMA adapters", "hca_info", "model", "firmware", "No RDMA adapter"),
        _versions(
            "Software",
            "host_software_info",
            "package",
            "version",
            "No known package is installed with the exporter",
        ),
        _deployments(),
    ]
    nodes = variable("hostname", "Node", "rigscope_host_info", many=True)
    return board(
        "Inventory", "What is running where?", since="now-1h", variables=[nodes], rows={"": panels}
    )
