"""The tables of one node's GPUs."""

from grafana.source.gpu_states import (
    BUSY,
    FREE,
    HELD_IDLE,
    IDLE_SECONDS,
    STATES,
    STATES_HELP,
    gpu_states,
    with_owner,
)
from grafana.source.hardware import NO_GPU, gpu_memory_used
from grafana.source.panels import About, Column, Panel, listing
from grafana.source.queries import HERE, first_of, here, joined, renamed

_KEYS = "gpu, mig_instance"


def _each(query: str, how: str = "max") -> str:
    return f"{how} by ({_KEYS}) ({query})"


def _rows() -> str:
    """The state of each GPU and MIG instance, with the labels `name`, `model` and `owner`."""
    held, instances = here("gpu_allocation_info"), here("gpu_mig_info")
    idle = f"{_each(here('gpu_allocation_idle_seconds'), 'min')} >= {IDLE_SECONDS}"
    # An owner of the whole GPU holds all its instances.
    whole = here("gpu_allocation_info", 'mig_instance=""')
    busy = f"{held} or {instances} and on (gpu) {whole}"
    of_instances = f"({first_of(_KEYS, {HELD_IDLE: idle, BUSY: busy, FREE: instances})})"
    states = f"({_each(gpu_states(HERE))} or {of_instances} and on ({_KEYS}) {instances})"

    profiles = renamed(instances, "model", "profile")
    models = f"group by ({_KEYS}, model) ({here('gpu_info')} or {profiles})"
    others = f'count_values by ({_KEYS}) ("others", {_each(held, "count")} - 1)'
    one = f"topk by ({_KEYS}) (1, {with_owner(held)}) * on ({_KEYS}) group_left (others) {others}"
    one = f'label_replace({one}, "more", "and $1 more", "others", "([1-9].*)")'
    owners = joined(one, "owner", "owner", "more")

    for label, source in (("model", models), ("owner", owners)):
        known = f"({source} or on ({_KEYS}) {here('gpu_up')} ^ 0 or on ({_KEYS}) {instances})"
        states = f"({states} * on ({_KEYS}) group_left ({label}) {known})"
    states = renamed(renamed(states, "name", "gpu", "GPU $1"), "mig", "mig_instance", "MIG $1")
    return joined(states, "name", "name", "mig", gap=" ")


def device_table() -> Panel:
    clock, most = (here(f"gpu_clock{kind}_hertz", 'clock="sm"') for kind in ("", "_max"))
    working = f"{here('gpu_utilization_ratio')} or {here('gpu_mig_sm_active_ratio')}"
    memory = f"{here('gpu_mig_memory_used_bytes')} / {here('gpu_mig_memory_total_bytes')}"
    lanes = f"{here('gpu_pcie_max_width')} - {here('gpu_pcie_width')}"
    ecc = here("gpu_ecc_errors_total", 'type="uncorrected"')
    share = Column("", unit="percentunit", width=130, has_bar=True, decimals=0)
    return listing(
        About(
            "GPUs",
            f"A row for each GPU and MIG instance. {STATES_HELP} An instance's utilisation is its "
            "SM activity. Clock is a share of the maximum. An idle GPU may use fewer PCIe lanes.",
            when_empty=NO_GPU,
        ),
        [
            Column("GPU", label="name", width=120),
            Column("State", _rows(), width=80, meanings=STATES),
            Column("Model", label="model", width=195),
            Column("Owner", label="owner"),
            share._replace(title="Utilisation", query=_each(working)),
            share._replace(title="Memory", query=_each(f"{gpu_memory_used()} or {memory}")),
            Column("Power", _each(here("gpu_power_watts")), unit="watt", width=75),
            Column(
                "Temperature",
                _each(here("gpu_temperature_celsius")),
                unit="celsius",
                width=110,
                limits=(83, 89),
            ),
            Column("Clock", _each(f"{clock} / {most}"), unit="percentunit", width=65, decimals=0),
            Column("PCIe lanes lost", _each(lanes), width=125, limits=(1, 99)),
            Column(
                "NVLinks down",
                _each(f"1 - {here('gpu_nvlink_up')}", "sum"),
                width=120,
                limits=(1, 99),
            ),
            Column("Uncorrected ECC", _each(ecc), width=140, limits=(1, 1)),
        ],
        size=(24, 11),
        sort="GPU",
        on=_KEYS,
    )


def process_table() -> Panel:
    parts = ("user", "command", "slurm_job", "workload_pod", "workload_container")
    keys = f"gpu, {', '.join(parts)}"
    processes, memory = (
        f"sum by ({keys}) ({here(name)})" for name in ("gpu_processes", "gpu_process_memory_bytes")
    )
    return listing(
        About(
            "Processes",
            "Each GPU's processes, by user, command, Slurm job and pod.",
            when_empty="No GPU process is visible",
        ),
        [
            Column("GPU", label="gpu", width=65),
            Column("Owner", label="who"),
            Column("Processes", joined(processes, "who", *parts), width=100),
            Column("Memory", memory, unit="bytes", width=100),
        ],
        size=(16, 7),
        sort="GPU",
        on=keys,
    )
