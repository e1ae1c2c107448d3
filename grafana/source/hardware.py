"""The graphs of one node that the Node and Run dashboards share."""

from grafana.source.panels import WARNING, About, Panel, graph
from grafana.source.queries import here, labelled, rate_here, renamed

NO_GPU, NO_HCA = "No GPU on this node", "No RDMA adapter on this node"
PORT = "{{device}}/{{port}}"


def by_gpu(title: str, how_to_read: str, unit: str, query: str) -> Panel:
    return graph(About(title, how_to_read, unit, NO_GPU), {"GPU {{gpu}}": query})


def gpu_work() -> list[Panel]:
    reasons = 'reason=~"sw_thermal|hw_thermal|hw_slowdown|power_brake"'
    slowed = f"max by (gpu) ({here('gpu_throttled', reasons)})"
    # Only the GPUs that were ever slowed get a line, so that the legend names them.
    ever = f"max by (gpu) (max_over_time({here('gpu_throttled', reasons)}[$__range] @ end())) == 1"
    none = labelled(f"0 * group({here('gpu_up')}) unless on () ({ever})", name="none")
    named = renamed(f"{slowed} and ({ever})", "name", "gpu", "GPU $1")
    return [
        by_gpu(
            "GPU utilisation",
            "Share of time in which a kernel ran.",
            "percentunit",
            here("gpu_utilization_ratio"),
        ),
        by_gpu(
            "GPU clock",
            "A busy GPU whose clock drops is being throttled.",
            "hertz",
            here("gpu_clock_hertz", 'clock="graphics"'),
        ),
        graph(
            About(
                "Thermal or hardware throttling",
                "100% while temperature or the power supply throttles a GPU. "
                "The normal power limit is not counted.",
                "percentunit",
                NO_GPU,
            ),
            {"{{name}}": f"{named} or {none}"},
            colour=WARNING,
        ).fill_opacity(30),
    ]


def gpu_levels() -> list[Panel]:
    fullness = f"{here('gpu_memory_used_bytes')} / {here('gpu_memory_total_bytes')}"
    return [
        by_gpu(
            "GPU temperature",
            "A GPU that is much hotter than the others has a cooling problem.",
            "celsius",
            here("gpu_temperature_celsius"),
        ),
        by_gpu(
            "GPU power", "The power that each GPU board draws.", "watt", here("gpu_power_watts")
        ),
        by_gpu("GPU memory used", "At 100%, the next allocation fails.", "percentunit", fullness),
    ]


def host_work() -> list[Panel]:
    cpu = "host_cpu_seconds_total"
    busy = rate_here(cpu, 'mode!="idle"')
    total, available = here("host_memory_total_bytes"), here("host_memory_available_bytes")
    return [
        graph(
            About(
                "CPU",
                "CPU time by mode. Steal is time that other virtual machines took.",
                "percentunit",
            ),
            {"{{mode}}": f"{busy} / on () group_left () sum({rate_here(cpu)})"},
        ),
        graph(
            About("Memory", "If swap use grows during a run, the run slows down.", "bytes"),
            {
                "used": f"{total} - {available}",
                "installed": total,
                "swap used": here("host_swap_used_bytes"),
            },
        ),
        graph(
            About("Disk traffic", "Reads peak when a model is loaded.", "Bps"),
            {
                "read": f"sum({rate_here('host_disk_read_bytes_total')})",
                "written": f"sum({rate_here('host_disk_written_bytes_total')})",
            },
        ),
    ]


def rdma_traffic(width: int = 12) -> list[Panel]:
    """Traffic as a share of the link rate, which shows whether the network is the limit."""
    rate = here("hca_rate_bytes_per_second")
    return [
        graph(
            About(
                f"RDMA {title}",
                "Traffic as a share of the link rate. Near 100%, the network is the limit.",
                "percentunit",
                NO_HCA,
            ),
            {PORT: f"{rate_here(f'hca_{way}_bytes_total')} / ({rate} > 0)"},
            width=width,
        )
        for title, way in (("sent", "transmit"), ("received", "receive"))
    ]
