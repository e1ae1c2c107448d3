"""dcgm-exporter's fields, and the query that gives each from rigscope's metrics."""

from typing import NamedTuple

from grafana.source.queries import labelled

LAST_XID = "gpu:rigscope_dcgm_last_xid:info"


class Field(NamedTuple):
    name: str  # without DCGM_FI_
    unit: str
    query: str = ""  # empty if there is no equivalent
    note: str = ""
    of_mig: str = ""  # the query for a MIG instance
    shown: str = ""  # what the page says in place of a long query
    label: str = ""  # a label of the query that the series keeps


def _gpu(metric: str, **labels: str) -> str:
    matchers = ", ".join(f'{name}="{value}"' for name, value in labels.items())
    return f"rigscope_gpu_{metric}{{{matchers}}}" if labels else f"rigscope_gpu_{metric}"


def _percent(metric: str) -> str:
    return f"round(100 * {_gpu(metric)})"


def _mebibytes(query: str) -> str:
    return f"floor({query} / 2^20)"


def _of_whole_gpus(query: str) -> str:
    """A GPU that MIG has split has the series of its instances, so that a sum is right."""
    return f"{query} unless rigscope_gpu_mig_enabled == 1"


def _pcie(direction: str) -> str:
    counter, gauge = (_gpu(f"pcie_{direction}_bytes_{end}") for end in ("total", "per_second"))
    return f"irate({counter}[2m]) or {gauge}"


def _last_xid() -> str:
    """PromQL cannot read a label as a number, so the code is added up from its digits."""
    places = (
        " or ".join(
            f'{digit * 10**place} * {LAST_XID}{{err_code=~".*{digit}{"." * place}"}}'
            for digit in range(1, 10)
        )
        for place in range(3)
    )
    code = "\n+ ".join(f"({digits} or 0 * {LAST_XID})" for digits in places)
    # Under MIG the driver may send no events, so there the lack of one says nothing.
    none = labelled(f"0 * ({_of_whole_gpus('rigscope_gpu_up == 1')})", err_code="0")
    return f"{code}\nor on (job, instance, uuid) {none}"


_USED, _TOTAL, _RESERVED = (_gpu(f"memory_{part}_bytes") for part in ("used", "total", "reserved"))
_MIG_USED, _MIG_TOTAL = (_gpu(f"mig_memory_{part}_bytes") for part in ("used", "total"))
_NVLINK = [f"irate({_gpu(f'nvlink_{way}_bytes_total')}[2m])" for way in ("transmit", "receive")]
_HOPPER = "Needs Hopper or later. Absent under MIG."

# fmt: off
# dcgm-exporter's default-counters.csv.
DEFAULT_FIELDS = (
    Field("DEV_SM_CLOCK", "MHz", f"{_gpu('clock_hertz', clock='sm')} / 1e6"),
    Field("DEV_MEM_CLOCK", "MHz", f"{_gpu('clock_hertz', clock='memory')} / 1e6"),
    Field("DEV_GPU_TEMP", "°C", _gpu("temperature_celsius")),
    Field("DEV_MEMORY_TEMP", "°C", _gpu("memory_temperature_celsius"),
          "Absent, not 0, without a sensor."),
    Field("DEV_POWER_USAGE", "W", _gpu("power_watts")),
    Field("DEV_TOTAL_ENERGY_CONSUMPTION", "mJ", f"round(1000 * {_gpu('energy_joules_total')})"),
    Field("DEV_PCIE_REPLAY_COUNTER", "count", _gpu("pcie_replays_total")),
    Field("DEV_GPU_UTIL", "%", _percent("utilization_ratio")),
    Field("DEV_MEM_COPY_UTIL", "%", _percent("memory_activity_ratio")),
    Field("DEV_ENC_UTIL", "%", _percent("encoder_utilization_ratio")),
    Field("DEV_DEC_UTIL", "%", _percent("decoder_utilization_ratio")),
    Field("DEV_XID_ERRORS", "code", _last_xid(),
          "The last XID since the exporter started, or 0. It has `err_code`, but no `err_msg`.",
          shown=_gpu("xid_last_timestamp_seconds"), label="err_code"),
    Field("DEV_FB_USED", "MiB", _of_whole_gpus(_mebibytes(_USED)),
          of_mig=_mebibytes(_MIG_USED), shown=_mebibytes(_USED)),
    # A driver that does not report its reserve counts it as used.
    Field("DEV_FB_FREE", "MiB",
          _of_whole_gpus(_mebibytes(f"({_TOTAL} - {_USED} - {_RESERVED} or {_TOTAL} - {_USED})")),
          of_mig=_mebibytes(f"({_MIG_TOTAL} - {_MIG_USED})"),
          shown=_mebibytes(f"({_TOTAL} - {_USED} - {_RESERVED})")),
    Field("DEV_FB_RESERVED", "MiB", _mebibytes(_RESERVED)),
    Field("DEV_NVLINK_BANDWIDTH_TOTAL", "MiB/s", f"({' + '.join(_NVLINK)}) / 2^20",
          "A rate of both directions, as in DCGM, although dcgm-exporter calls it a counter."),
    Field("DEV_UNCORRECTABLE_REMAPPED_ROWS", "count", _gpu("remapped_rows", type="uncorrected")),
    Field("DEV_CORRECTABLE_REMAPPED_ROWS", "count", _gpu("remapped_rows", type="corrected")),
    Field("DEV_ROW_REMAP_FAILURE", "0 or 1", _gpu("remap_failed")),
    Field("PROF_GR_ENGINE_ACTIVE", "ratio", _gpu("utilization_ratio"),
          "The driver's own measure of that time, in steps of 1%. Absent under MIG."),
    Field("PROF_PIPE_TENSOR_ACTIVE", "ratio", _gpu("tensor_active_ratio"), _HOPPER),
    Field("PROF_DRAM_ACTIVE", "ratio", _gpu("memory_bandwidth_ratio"), _HOPPER),
    Field("PROF_PCIE_TX_BYTES", "bytes/s", _pcie("transmit")),
    Field("PROF_PCIE_RX_BYTES", "bytes/s", _pcie("receive")),
    Field("DEV_VGPU_LICENSE_STATUS", "", note="rigscope does not read a vGPU's licence."),
)

# Fields that people turn on. They get no rule, because each rule costs as much as a default one.
OTHER_FIELDS = (
    Field("DEV_FB_TOTAL", "MiB", _mebibytes(_TOTAL)),
    Field("DEV_ENFORCED_POWER_LIMIT", "W", _gpu("power_limit_watts")),
    Field("DEV_SLOWDOWN_TEMP", "°C", _gpu("slowdown_temperature_celsius")),
    Field("DEV_FAN_SPEED", "%", _percent("fan_speed_ratio")),
    Field("DEV_MAX_SM_CLOCK", "MHz", f"{_gpu('clock_max_hertz', clock='sm')} / 1e6"),
    Field("DEV_PSTATE", "0 to 15", _gpu("performance_state")),
    Field("DEV_CLOCKS_EVENT_REASONS", "bits", _gpu("throttled"),
          "One series for each `reason`, and no bit mask."),
    *(Field(f"DEV_{name}_VIOLATION", "ns", f"1e9 * {_gpu('throttled_seconds_total', reason=why)}")
      for name, why in
      (("POWER", "sw_power_cap"), ("THERMAL", "thermal"), ("SYNC_BOOST", "sync_boost"))),
    *(Field(f"DEV_ECC_{bits}_{span}_TOTAL", "count", _gpu(metric, type=kind))
      for span, metric in (("VOL", "ecc_errors_total"), ("AGG", "ecc_lifetime_errors_total"))
      for bits, kind in (("SBE", "corrected"), ("DBE", "uncorrected"))),
    Field("DEV_ROW_REMAP_PENDING", "0 or 1", _gpu("remap_pending")),
    Field("DEV_RETIRED_PENDING", "0 or 1", _gpu("repair_pending", part="page")),
    Field("DEV_PCIE_LINK_GEN", "generation", _gpu("pcie_generation")),
    Field("DEV_PCIE_MAX_LINK_GEN", "generation", _gpu("pcie_max_generation")),
    Field("DEV_PCIE_LINK_WIDTH", "lanes", _gpu("pcie_width")),
    Field("DEV_PCIE_MAX_LINK_WIDTH", "lanes", _gpu("pcie_max_width")),
    *(Field(f"DEV_NVLINK_{kind.upper()}_ERROR_COUNT_TOTAL", "count",
            _gpu("nvlink_errors_total", type=kind)) for kind in ("replay", "recovery")),
    Field("DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", "count", _gpu("nvlink_errors_total", type="crc"),
          "The driver's one count of CRC errors, which does not tell flits from data."),
    Field("DEV_MIG_MODE", "0 or 1", _gpu("mig_enabled")),
    Field("PROF_NVLINK_TX_BYTES", "bytes/s", _NVLINK[0]),
    Field("PROF_NVLINK_RX_BYTES", "bytes/s", _NVLINK[1]),
    Field("PROF_SM_ACTIVE", "ratio", _gpu("sm_active_ratio"),
          "Needs Hopper or later. A MIG instance has `rigscope_gpu_mig_sm_active_ratio`."),
    Field("PROF_SM_OCCUPANCY", "ratio", _gpu("sm_occupancy_ratio"), _HOPPER),
    Field("PROF_PIPE_FP*_ACTIVE", "", note="Only the tensor cores' activity is read."),
    *(Field(f"DEV_{name}_VIOLATION", "", note="The time of this kind of throttling is not read.")
      for name in ("BOARD_LIMIT", "LOW_UTIL", "RELIABILITY")),
    Field("DEV_RETIRED_*BE", "", note="Only a pending retirement of a page is read."),
    Field("DEV_NVLINK_*_L0", "", note="NVLink's counters are summed over a GPU's links."),
    Field("DEV_NVSWITCH_*", "", note="NVSwitches are not read. The GPUs give the fabric's state."),
)
# fmt: on
