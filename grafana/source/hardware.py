"""The graphs of one node that several dashboards share."""

from grafana.source.panels import BAD, DEVICE, FIGURE, WARNING, About, Panel, graph, timeline
from grafana.source.queries import first_of, here, labelled, rate_here, renamed

NO_GPU, NO_HCA = "No GPU was found", "No RDMA adapter was found"
PORT = "{{device}}/{{port}}"
_CPU = "host_cpu_seconds_total"
_CALM = "#2F4F3A"
_HEALTH = {"0": ("healthy", _CALM), "1": ("warning", WARNING), "2": ("critical", BAD)}


def by_gpu(title: str, how_to_read: str, unit: str, query: str) -> Panel:
    return graph(About(title, how_to_read, unit, NO_GPU), {"GPU {{gpu}}": query})


def cpu_utilisation() -> str:
    idle = rate_here(_CPU, 'mode=~"idle|iowait"')
    return f"1 - sum({idle}) / sum({rate_here(_CPU)})"


def memory_used() -> str:
    return f"1 - {here('host_memory_available_bytes')} / {here('host_memory_total_bytes')}"


def gpu_memory_used() -> str:
    return f"{here('gpu_memory_used_bytes')} / {here('gpu_memory_total_bytes')}"


def _devices(gpus: str, name: str, host: str) -> str:
    """The host is beside its GPUs, so that a machine without any has something to show."""
    named = renamed(f"max by (gpu) ({gpus})", "device_name", "gpu", "GPU $1")
    return f"{named} or {labelled(f'max({host})', device_name=name)}"


def use(width: int = 8) -> list[Panel]:
    return [
        graph(
            About(
                "Utilisation",
                "For a GPU, the share of time in which a kernel ran. A GPU that MIG has split "
                "has none. For the CPU, the share of all cores' time spent working.",
                "percentunit",
            ),
            {DEVICE: _devices(here("gpu_utilization_ratio"), "CPU", cpu_utilisation())},
            width=width,
        ),
        graph(
            About("Memory in use", "At 100%, the next allocation fails.", "percentunit"),
            {DEVICE: _devices(gpu_memory_used(), "RAM", memory_used())},
            width=width,
        ),
    ]


def throttling() -> Panel:
    def throttled(reasons: str) -> str:
        flags = here("gpu_throttled", f'reason=~"{reasons}"')
        return f"max_over_time({flags}[$__interval]) == 1 or {flags} == 1"

    # A GPU is in the first state that holds.
    states = [
        ("down", BAD, f"{here('gpu_up')} == 0"),
        ("temperature", WARNING, throttled("sw_thermal|hw_thermal")),
        ("power brake", "#F9A8D4", throttled("power_brake")),
        ("hardware slowdown", "#C08552", throttled("hw_slowdown")),
        ("power limit", FIGURE, throttled("sw_power_cap")),
        ("clock setting", "#5EEAD4", throttled(".+")),
        ("not throttled", _CALM, here("gpu_throttled")),
    ]
    first = len(_HEALTH)
    gpus = first_of("gpu", {n: query for n, (*_, query) in enumerate(states, first)})
    meanings = {str(n): (text, colour) for n, (text, colour, _) in enumerate(states, first)}
    about = About(
        "Throttling and health",
        "Why each GPU's clocks were lowered, and the node's health. A busy GPU normally runs at "
        "its power limit.",
    )
    return timeline(
        about, _devices(gpus, "Node", here("health_status")), _HEALTH | meanings, width=8
    )


def gpu_levels() -> list[Panel]:
    return [
        by_gpu(
            "GPU clock",
            "A busy GPU whose clock drops is being throttled.",
            "hertz",
            here("gpu_clock_hertz", 'clock="graphics"'),
        ),
        by_gpu(
            "GPU temperature",
            "A GPU that is much hotter than the others has a cooling problem.",
            "celsius",
            here("gpu_temperature_celsius"),
        ),
        by_gpu(
            "GPU power", "The power that each GPU board draws.", "watt", here("gpu_power_watts")
        ),
    ]


def host_work() -> list[Panel]:
    busy = rate_here(_CPU, 'mode!="idle"')
    total, available = here("host_memory_total_bytes"), here("host_memory_available_bytes")
    return [
        graph(
            About(
                "CPU",
                "CPU time by mode. Steal is time that other virtual machines took.",
                "percentunit",
            ),
            {"{{mode}}": f"{busy} / on () group_left () sum({rate_here(_CPU)})"},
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
