"""What a million output tokens cost, for every workload that generates them."""

from collections.abc import Iterator
from typing import Annotated, Protocol

from msgspec import Meta

from rigscope.results.views import params_of
from rigscope.run.hardware import Hardware
from rigscope.run.results import Results
from rigscope.run.settings import Option
from rigscope_exporter.records.record import Record

COST = "cost_per_million_output_tokens"

_HOUR_SECONDS, _KWH_JOULES = 3600, 3.6e6

_Price = Annotated[float, Meta(ge=0, le=1e9)]
PricePerHour = Annotated[
    _Price | None,
    Option("The machine's price per hour, to work out the cost of a million output tokens.", "X"),
]
PricePerKwh = Annotated[
    _Price | None, Option("The price of one kWh, to add the measured energy to that cost.", "X")
]


class Priced(Protocol):
    @property
    def price_per_kwh(self) -> float | None: ...
    @property
    def price_per_hour(self) -> float | None: ...


def cost_per_second(prices: Priced, watts: float) -> float:
    energy = (prices.price_per_kwh or 0) * watts / _KWH_JOULES
    return (prices.price_per_hour or 0) / _HOUR_SECONDS + energy


def add_cost(prices: Priced, results: Results, hardware: Hardware) -> None:
    """All the measured time is paid for, but only the useful tokens count."""
    if (prices.price_per_hour is None and prices.price_per_kwh is None) or results.status != "ok":
        return
    if not (speed := results.useful_tokens_per_second):
        has_tokens = speed is not None and results.output_tokens
        reason = "No reply met --slo." if has_tokens else "No output tokens were counted."
        results.withhold(COST, reason)
        return
    watts, source = 0.0, results.sources.get("output_tokens")
    if prices.price_per_kwh:
        is_contradicted = hardware.recording.gpus and "gpu_energy_joules" not in results.metrics
        if hardware.mean_watts is None or is_contradicted:
            results.withhold(COST, f"{_why_no_energy(hardware)} Or leave out --price-per-kwh.")
            return
        watts = hardware.mean_watts
        results.params["energy_covers"] = _energy_covers(hardware)
        if results.sources.get("gpu_energy_joules") == "integrated_power":
            source = "integrated_power"
    results.add({COST: 1e6 * cost_per_second(prices, watts) / speed}, source)


def _why_no_energy(hardware: Hardware) -> str:
    if not hardware.recording.telemetry.nodes:
        return "The server's energy was not measured. Name its exporter with --telemetry-from."
    if hardware.is_gpu_shared:
        return "Another process also used the GPU's energy. Stop that process."
    if hardware.recording.gpus:
        return "The GPUs' energy is not known for the whole run. `rigscope check` tests them."
    return "The CPU's energy was not measured. That needs read access to Linux's RAPL counters."


def _energy_covers(hardware: Hardware) -> str:
    gpus = hardware.recording.gpus
    if not gpus:
        return "CPU packages"
    has_cpu = hardware.cpu_energy_joules or any(gpu.integrated for gpu in gpus)
    return "GPUs and CPU packages" if has_cpu else "GPUs"


def cost_basis(record: Record) -> str:
    """What a run's cost includes, in sentences."""
    return " ".join(_basis(record))


def _basis(record: Record) -> Iterator[str]:
    params = params_of(record)
    prices = {"hour": params.price_per_hour, "kWh": params.price_per_kwh}
    if given := [f"{price:g} per {unit}" for unit, price in prices.items() if price is not None]:
        yield f"The price is {', plus '.join(given)}."
    if params.energy_covers:
        yield f"The energy is that of the {params.energy_covers}, not of the whole machine."
    if "slo_attainment_ratio" in record.metrics:
        yield "Only replies that met the objective count."
