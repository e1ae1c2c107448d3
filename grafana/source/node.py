"""The Node dashboard: what this machine is doing."""

from grafana_foundation_sdk.builders import dashboard

from exporter.probes.readings import REASONS
from grafana.source.boards import RUN_STATUSES, board, latest, variable, with_end_time
from grafana.source.panels import (
    BAD,
    GOOD,
    QUIET,
    About,
    Column,
    Panel,
    figure,
    graph,
    listing,
)

_NO_GPU = "No GPU seen"
_NO_HCA = "No RDMA adapter seen"
_NO_BASELINE = "Not run yet"
_BASELINES = 'hostname="$hostname", kind="baseline", subject="cpu", case="matrix=2048"'
_UP_OR_DOWN = {"1": ("up", GOOD), "0": ("down", BAD)}
_COLOURS = {"ok": GOOD, "no_device": QUIET, "disabled": QUIET, "starting": QUIET}


def _now(metric: str, more: str = "") -> str:
    return f'rigscope_{metric}{{instance="$instance"{more and ", " + more}}}'


def _rate(metric: str, more: str = "") -> str:
    return f"rate({_now(metric, more)}[$__rate_interval])"


def _baseline(metric: str) -> str:
    """Of the baselines with different variants, the one made last."""
    newest = f"topk(1, rigscope_case_timestamp_seconds{{{_BASELINES}}})"
    return f"{latest(metric, _BASELINES)} and on (variant) {newest}"


def _summary() -> list[Panel]:
    cpu = "host_cpu_seconds_total"
    idle = _rate(cpu, 'mode=~"idle|iowait"')
    runs = with_end_time('rigscope_run_info{hostname="$hostname"}')
    states = {str(reason): (text, _COLOURS.get(reason, BAD)) for reason, text in REASONS.items()}
    return [
        figure(
            About("GPUs down", "GPUs that are lost or do not answer.", when_empty=_NO_GPU),
            f"sum(1 - {_now('gpu_up')})",
            zero_is_good=True,
        ),
        figure(
            About("GPU busy", "Mean utilisation of the GPUs now.", "percentunit", _NO_GPU),
            f"avg({_now('gpu_utilization_ratio')})",
        ),
        figure(
            About("CPU busy", "Share of all CPUs' time spent working.", "percentunit"),
            f"1 - sum({idle}) / sum({_rate(cpu)})",
        ),
        figure(
            About("Memory used", "Share of memory that programs cannot take.", "percentunit"),
            f"1 - {_now('host_memory_available_bytes')} / {_now('host_memory_total_bytes')}",
        ),
        figure(
            About(
                "Memory bandwidth",
                "From `rigscope baseline`. It limits how fast the CPU can generate tokens.",
                "Bps",
                _NO_BASELINE,
            ),
            _baseline("memory_bandwidth_bytes_per_second"),
        ),
        figure(
            About(
                "Matrix throughput",
                "From `rigscope baseline`. It limits how fast the CPU can read a prompt.",
                "flops",
                _NO_BASELINE,
            ),
            _baseline("matmul_flops_per_second"),
        ),
        listing(
            About("Probes", "What the exporter can see. A red line says what to do."),
            [
                Column("", _now("probe_status")),
                Column("Probe", label="probe", width=100),
                Column("State", label="reason", meanings=states),
            ],
            size=(10, 8),
        ),
        listing(
            About("Latest runs", "Benchmarks of this machine.", when_empty="Run rigscope baseline"),
            [
                Column("Ended", runs, unit="dateTimeFromNow", width=150),
                Column("Status", label="status", width=100, meanings=RUN_STATUSES),
                Column("Kind", label="kind", width=100),
                Column("Subject", label="subject"),
                Column("Case", label="case"),
            ],
            size=(14, 8),
            largest_first="Ended",
        ),
    ]


def _host() -> list[Panel]:
    cpu = "host_cpu_seconds_total"
    busy = _rate(cpu, 'mode!="idle"')
    total, available = _now("host_memory_total_bytes"), _now("host_memory_available_bytes")
    free, size = _now("host_filesystem_available_bytes"), _now("host_filesystem_size_bytes")
    return [
        graph(
            About("CPU", "Time by mode. Steal is taken by other virtual machines.", "percentunit"),
            {"{{mode}}": f"{busy} / on () group_left () sum({_rate(cpu)})"},
        ),
        graph(
            About("Memory", "Swap that grows during a run slows it down.", "bytes"),
            {
                "used": f"{total} - {available}",
                "installed": total,
                "swap used": _now("host_swap_used_bytes"),
            },
        ),
        graph(
            About("Load", "Tasks that want to run. Above the CPUs' line, they wait.", "short"),
            {"load, 1 minute": _now("host_load1"), "CPUs": _now("host_cpus")},
        ),
        graph(
            About("Disk traffic", "Reads peak when a model is loaded.", "Bps"),
            {
                "{{device}} read": _rate("host_disk_read_bytes_total"),
                "{{device}} written": _rate("host_disk_written_bytes_total"),
            },
        ),
        graph(
            About("Disk space used", "How full each local filesystem is.", "percentunit"),
            {"{{mountpoint}}": f"1 - {free} / {size}"},
        ),
        graph(
            About("Network", "Traffic through the kernel. RDMA bypasses it.", "Bps"),
            {
                "{{device}} received": _rate("host_network_receive_bytes_total"),
                "{{device}} sent": _rate("host_network_transmit_bytes_total"),
            },
        ),
    ]


def _gpus() -> list[Panel]:
    def by_gpu(title: str, how_to_read: str, unit: str, query: str) -> Panel:
        return graph(About(title, how_to_read, unit, _NO_GPU), {"GPU {{gpu}}": query})

    up, info = _now("gpu_up"), _now("gpu_info")
    named = f"{up} * on (gpu, uuid) group_left (model) {info} or on (gpu, uuid) {up}"
    fullness = f"{_now('gpu_memory_used_bytes')} / {_now('gpu_memory_total_bytes')}"
    busy, heat = _now("gpu_utilization_ratio"), _now("gpu_temperature_celsius")
    clock = _now("gpu_clock_hertz", 'clock="graphics"')
    return [
        listing(
            About("GPUs", "A GPU that is down is lost or hung, and is listed first.", "", _NO_GPU),
            [
                Column("GPU", label="gpu", width=60),
                Column("State", f"sort({named})", width=80, meanings=_UP_OR_DOWN),
                Column("Model", label="model"),
            ],
            size=(8, 7),
        ),
        by_gpu("GPU utilisation", "Share of time in which a kernel ran.", "percentunit", busy),
        by_gpu("GPU memory used", "At 100%, the next allocation fails.", "percentunit", fullness),
        by_gpu("GPU power", "Drawn by each board.", "watt", _now("gpu_power_watts")),
        by_gpu("GPU temperature", "One far above the rest is badly cooled.", "celsius", heat),
        by_gpu("GPU clock", "A busy GPU whose clock drops is being throttled.", "hertz", clock),
    ]


def _rdma() -> list[Panel]:
    port = "{{device}}/{{port}}"
    up = f"sort(max by (device, port) ({_now('hca_up')}))"
    rate = f"8 * max by (device, port) ({_now('hca_rate_bytes_per_second')})"
    return [
        listing(
            About("RDMA ports", "A rate below its peers' is a degraded link.", when_empty=_NO_HCA),
            [
                Column("Device", label="device"),
                Column("Port", label="port", width=70),
                Column("State", up, width=80, meanings=_UP_OR_DOWN),
                Column("Rate", rate, unit="bps", width=110),
            ],
            size=(8, 7),
        ),
        graph(
            About("RDMA sent", "In bits, to compare with the link's rate.", "bps", _NO_HCA),
            {port: f"8 * {_rate('hca_transmit_bytes_total')}"},
        ),
        graph(
            About("RDMA received", "In bits, to compare with the link's rate.", "bps", _NO_HCA),
            {port: f"8 * {_rate('hca_receive_bytes_total')}"},
        ),
    ]


def build() -> dashboard.Dashboard:
    exporter = variable("instance", "Exporter", 'rigscope_host_info{hostname="$hostname"}')
    return board(
        "Node",
        "What is this machine doing?",
        since="now-15m",
        variables=[variable("hostname", "Node", "rigscope_host_info"), exporter],
        rows={"": _summary(), "Host": _host(), "GPUs": _gpus(), "RDMA": _rdma()},
    )
