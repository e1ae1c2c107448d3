"""PCIe and NVLink."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pynvml

from rigscope_exporter.probes.gpu.nvidia.calls import Field, field_values, optional
from rigscope_exporter.probes.readings import Sample, known

_MOST_LINKS = 36
_ALL_LINKS = 0xFFFFFFFF  # without this scope, a field is link 0's alone
_DIRECTIONS = ("transmit", "receive")
_PCIE_BYTES = (pynvml.NVML_FI_DEV_PCIE_COUNT_TX_BYTES, pynvml.NVML_FI_DEV_PCIE_COUNT_RX_BYTES)
_PCIE_SAMPLES = (pynvml.NVML_PCIE_UTIL_TX_BYTES, pynvml.NVML_PCIE_UTIL_RX_BYTES)
_NVLINK_KIBIBYTES = (
    (pynvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, _ALL_LINKS),
    (pynvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, _ALL_LINKS),
)
_NVLINK5_BYTES = (
    pynvml.NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES,
    pynvml.NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES,
)
_NVLINK_ERRORS = {
    "replay": pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY,
    "recovery": pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
    "crc": pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
}
_NVLINK5_ERRORS = {  # Blackwell has none of the above
    "recovery": pynvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS,
    "receive": pynvml.NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS,
}
_TRAFFIC: tuple[Field, ...] = (*_PCIE_BYTES, *_NVLINK_KIBIBYTES)


def _is_asleep(handle: Any, link: int) -> bool:
    (state,) = field_values(handle, [(pynvml.NVML_FI_DEV_NVLINK_GET_STATE, link)])
    return bool(state == pynvml.NVML_NVLINK_STATE_SLEEP)


class Links:
    def __init__(self) -> None:
        self._links: Sequence[int] = ()
        self._counts: dict[int, dict[int, float]] = defaultdict(dict)  # by field, then link
        self._has_summed_fields = False
        self._pcie_counters_are_wide = False

    def read_slow(self, handle: Any) -> Iterator[Sample]:
        yield from known(
            [
                (
                    "gpu_pcie_max_generation",
                    optional(pynvml.nvmlDeviceGetMaxPcieLinkGeneration, handle),
                ),
                ("gpu_pcie_max_width", optional(pynvml.nvmlDeviceGetMaxPcieLinkWidth, handle)),
                ("gpu_pcie_replays_total", optional(pynvml.nvmlDeviceGetPcieReplayCounter, handle)),
            ]
        )
        if not self._can_use_pcie_counters(field_values(handle, _PCIE_BYTES)):
            for direction, counter in zip(_DIRECTIONS, _PCIE_SAMPLES, strict=True):
                kibibytes = optional(pynvml.nvmlDeviceGetPcieThroughput, handle, counter)
                yield from known(
                    [(f"gpu_pcie_{direction}_bytes_per_second", kibibytes and kibibytes * 1024)]
                )
        (count,) = field_values(handle, [pynvml.NVML_FI_DEV_NVLINK_LINK_COUNT])
        states = {
            link: optional(pynvml.nvmlDeviceGetNvLinkState, handle, link)
            for link in range(_MOST_LINKS if count is None else min(int(count), _MOST_LINKS))
        }
        self._links = [link for link, state in states.items() if state is not None]
        for link in self._links:
            is_up = bool(states[link]) or _is_asleep(handle, link)
            yield Sample("gpu_nvlink_up", int(is_up), {"link": str(link)})
        yield from self._errors(handle, _NVLINK_ERRORS) or self._errors(handle, _NVLINK5_ERRORS)

    def read_state(self, handle: Any) -> Iterator[Sample]:
        yield from known(
            [
                (
                    "gpu_pcie_generation",
                    optional(pynvml.nvmlDeviceGetCurrPcieLinkGeneration, handle),
                ),
                ("gpu_pcie_width", optional(pynvml.nvmlDeviceGetCurrPcieLinkWidth, handle)),
            ]
        )

    def read_traffic(self, handle: Any) -> Iterator[Sample]:
        values = field_values(handle, _TRAFFIC)
        pcie, nvlink = values[:2], values[2:]
        if self._can_use_pcie_counters(pcie):
            yield from known(
                zip(
                    (f"gpu_pcie_{direction}_bytes_total" for direction in _DIRECTIONS),
                    pcie,
                    strict=True,
                )
            )
        if self._links:
            # Keep to one kind of field, or a failed read would make the counter jump.
            self._has_summed_fields = self._has_summed_fields or nvlink[0] is not None
            for direction, kibibytes, field in zip(
                _DIRECTIONS, nvlink, _NVLINK5_BYTES, strict=True
            ):
                summed = kibibytes and kibibytes * 1024
                count = summed if self._has_summed_fields else self._sum(handle, field)
                yield from known([(f"gpu_nvlink_{direction}_bytes_total", count)])

    def _errors(self, handle: Any, fields: dict[str, int]) -> list[Sample]:
        sums = {name: self._sum(handle, field) for name, field in fields.items()}
        return [
            Sample("gpu_nvlink_errors_total", count, {"type": name})
            for name, count in sums.items()
            if count is not None
        ]

    def _can_use_pcie_counters(self, pcie_bytes: Sequence[float | None]) -> bool:
        """True once a counter passes 32 bits. A 32-bit one would wrap many times a second."""
        if not self._pcie_counters_are_wide:
            self._pcie_counters_are_wide = any(count and count >= 2**32 for count in pcie_bytes)
        return self._pcie_counters_are_wide

    def _sum(self, handle: Any, field: int) -> float | None:
        """The sum over all links. A link that stops answering keeps its last count."""
        counts, last = field_values(handle, [(field, n) for n in self._links]), self._counts[field]
        answers = {n: c for n, c in zip(self._links, counts, strict=True) if c is not None}
        last |= answers
        return sum(last.values()) if answers else None
