"""Why an AMD GPU is throttled, from the binary file gpu_metrics.

The layouts are the structs gpu_metrics_v1_N in Linux's kgd_pp_interface.h. Revisions that are
not listed here give no reading: their bits differ from chip to chip, or were not verified.
"""

import struct
from pathlib import Path

from rigscope_exporter.probes.readings import Sample

_HEADER = struct.Struct("<HBB")  # size, format revision, content revision

# Revision 1.3 (Radeon RX 5000 and later, MI100, MI200): six temperatures, the activity, and
# indep_throttle_status, whose bits are SMU_THROTTLER_* in amdgpu_smu.h.
_STATUS_REVISION = (1, 3)
_STATUS = struct.Struct("<4x6HH94xQ")
_POWER_BITS = 0xFF
_HOTSPOT_BIT = 1 << 36
_TEMPERATURE_BITS = 0xFFF << 32 & ~_HOTSPOT_BIT
_OVERHEAT_SIGNAL_BITS = 0xF << 44  # VRHOT and PROCHOT
_UNKNOWN_16, _UNKNOWN_32, _UNKNOWN_64 = 2**16 - 1, 2**32 - 1, 2**64 - 1
# Radeons set power bits while idle, and temperature bits while cool. RDNA 3 and 4 nearly always
# set the hotspot's bit. So a bit counts only if the other readings make it plausible.
_LEAST_BUSY_PERCENT = 50
_LEAST_HOT_CELSIUS = 85
_USUAL_HOTSPOT_LIMIT_CELSIUS = 110
_HOTSPOT_MARGIN_CELSIUS = 5

# Revisions 1.6 to 1.8 (MI300 and later): a count of cycles, then how many of those were limited
# by PROCHOT, by power, and by the temperature of the socket, the regulators and the memory.
_RESIDENCY_OFFSETS = {(1, 6): 32, (1, 7): 40, (1, 8): 40}
_RESIDENCIES = struct.Struct("<6I")
_LEAST_THROTTLED_SHARE = 0.1


class Throttling:
    def __init__(self, gpu: Path) -> None:
        self.hotspot_limit_celsius: float | None = None
        self._path = gpu / "gpu_metrics"
        self._counts: tuple[int, ...] = ()
        self._reasons: dict[str, bool] = {}

    def read(self) -> list[Sample]:
        try:
            reasons = self._decode(self._path.read_bytes())
        except (OSError, struct.error):
            return []
        return [Sample("gpu_throttled", int(on), {"reason": name}) for name, on in reasons.items()]

    def _decode(self, table: bytes) -> dict[str, bool]:
        revision = _HEADER.unpack_from(table)[1:]
        if revision == _STATUS_REVISION:
            return self._from_status(*_STATUS.unpack_from(table))
        if offset := _RESIDENCY_OFFSETS.get(revision):
            return self._from_residencies(_RESIDENCIES.unpack_from(table, offset))
        return {}

    def _from_status(self, *fields: int) -> dict[str, bool]:
        *temperatures, busy_percent, bits = fields
        if bits == _UNKNOWN_64:
            return {}
        celsius = [0 if value == _UNKNOWN_16 else value for value in temperatures]
        limit = self.hotspot_limit_celsius or _USUAL_HOTSPOT_LIMIT_CELSIUS
        at_hotspot_limit = bits & _HOTSPOT_BIT and celsius[1] >= limit - _HOTSPOT_MARGIN_CELSIUS
        at_other_limit = bits & _TEMPERATURE_BITS and max(celsius) >= _LEAST_HOT_CELSIUS
        return {
            "sw_power_cap": bool(bits & _POWER_BITS) and busy_percent >= _LEAST_BUSY_PERCENT,
            "sw_thermal": bool(at_hotspot_limit or at_other_limit),
            "hw_thermal": bool(bits & _OVERHEAT_SIGNAL_BITS),
        }

    def _from_residencies(self, counts: tuple[int, ...]) -> dict[str, bool]:
        before, self._counts = self._counts, counts
        if not before or counts[0] == _UNKNOWN_32 or counts[0] < before[0]:  # reset, or wrapped
            self._reasons = {}
        elif cycles := counts[0] - before[0]:
            _, prochot, power, *temperatures = (
                now - then >= _LEAST_THROTTLED_SHARE * cycles
                for now, then in zip(counts, before, strict=True)
            )
            self._reasons = {
                "sw_power_cap": power,
                "sw_thermal": any(temperatures),
                "hw_thermal": prochot,
            }
        return self._reasons
