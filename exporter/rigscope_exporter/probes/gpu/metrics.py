"""The GPU metrics. Every vendor's probe uses these names, with the labels `gpu` and `uuid`."""

from rigscope_exporter.probes.readings import Metric

PEAK_WINDOW_SECONDS = 60
OWNER_LABELS = ("user", "command", "slurm_job", "workload_pod", "workload_container")

_MIG = ("mig_instance",)

# The last column is dcgm-exporter's nearest field, without its DCGM_FI_.
# fmt: off
GPU_METRICS = (
    Metric("gpu_up", "1 if the GPU answers. 0 if it is lost or hung, or access is denied."),
    Metric("gpu_info", "The GPU's model and driver.", ("vendor", "model", "driver", "pci_address")),
    Metric("gpu_cuda_info", "The newest CUDA version that the driver supports.", ("version",)),
    Metric("gpu_apu_info", "Present if the GPU is integrated in an AMD CPU."),
    Metric("gpu_rocm_info", "The GPU's number in ROCR_VISIBLE_DEVICES, for each partition.",
           ("number",)),
    Metric("gpu_numa_node", "The NUMA node that the GPU is attached to."),
    Metric("gpu_nearest_hca_info", "The closest RDMA adapter, and what connects it to the GPU.",
           ("device", "shared")),

    Metric("gpu_utilization_ratio", "Share of the last sample period in which a kernel ran.",
           (), "DEV_GPU_UTIL"),
    Metric("gpu_utilization_peak_ratio", f"Peak utilisation in the last {PEAK_WINDOW_SECONDS} s."),
    Metric("gpu_busy_seconds_total", "Utilisation summed over time, since the exporter started."),
    Metric("gpu_sm_active_ratio", "Share of the multiprocessors that had work.",
           (), "PROF_SM_ACTIVE"),
    Metric("gpu_sm_occupancy_ratio", "Resident warps, as a share of the maximum.",
           (), "PROF_SM_OCCUPANCY"),
    Metric("gpu_tensor_active_ratio", "Share of time in which the tensor cores worked.",
           (), "PROF_PIPE_TENSOR_ACTIVE"),
    Metric("gpu_encoder_utilization_ratio", "Use of the video encoders.", (), "DEV_ENC_UTIL"),
    Metric("gpu_decoder_utilization_ratio", "Use of the video decoders.", (), "DEV_DEC_UTIL"),

    Metric("gpu_memory_used_bytes", "Memory in use, without what the driver reserves.",
           (), "DEV_FB_USED"),
    Metric("gpu_memory_total_bytes", "Memory installed. Absent on unified-memory parts.",
           (), "DEV_FB_TOTAL"),
    Metric("gpu_memory_bus_bytes", "Width of the memory bus."),
    Metric("gpu_memory_activity_ratio", "Share of time in which memory was read or written.",
           (), "DEV_MEM_COPY_UTIL"),
    Metric("gpu_memory_bandwidth_ratio", "Share of the memory's bandwidth in use.",
           (), "PROF_DRAM_ACTIVE"),

    Metric("gpu_power_watts", "Power drawn by the board.", (), "DEV_POWER_USAGE"),
    Metric("gpu_power_peak_watts", f"Peak power in the last {PEAK_WINDOW_SECONDS} s."),
    Metric("gpu_power_limit_watts", "The enforced power limit.", (), "DEV_ENFORCED_POWER_LIMIT"),
    Metric("gpu_energy_joules_total", "Energy used.", (), "DEV_TOTAL_ENERGY_CONSUMPTION"),
    Metric("gpu_energy_integrated",
           "1 if the GPU has no energy counter, so power is summed instead."),
    Metric("gpu_temperature_celsius", "Temperature of the die.", (), "DEV_GPU_TEMP"),
    Metric("gpu_slowdown_temperature_celsius", "Temperature at which the GPU is throttled.",
           (), "DEV_SLOWDOWN_TEMP"),
    Metric("gpu_memory_temperature_celsius", "Temperature of the memory.", (), "DEV_MEMORY_TEMP"),
    Metric("gpu_fan_speed_ratio", "Target fan speed. It can exceed 1.", (), "DEV_FAN_SPEED"),

    Metric("gpu_clock_hertz", "Current frequency of each clock.", ("clock",), "DEV_SM_CLOCK"),
    Metric("gpu_clock_max_hertz", "Highest frequency of each clock.",
           ("clock",), "DEV_MAX_SM_CLOCK"),
    Metric("gpu_performance_state", "P-state, from 0 (fastest) to 15.", (), "DEV_PSTATE"),
    Metric("gpu_throttled", "1 while throttled for this reason. Being idle is not counted.",
           ("reason",), "DEV_CLOCKS_EVENT_REASONS"),
    Metric("gpu_throttled_seconds_total", "Time for which the clocks were throttled.",
           ("reason",), "DEV_POWER_VIOLATION"),

    Metric("gpu_ecc_errors_total", "Corrected and uncorrected ECC errors since the driver loaded.",
           ("type",), "DEV_ECC_DBE_VOL_TOTAL"),
    Metric("gpu_ecc_lifetime_errors_total", "ECC errors over the GPU's lifetime.",
           ("type",), "DEV_ECC_DBE_AGG_TOTAL"),
    Metric("gpu_remapped_rows", "Memory rows replaced after corrected and uncorrected errors.",
           ("type",), "DEV_UNCORRECTABLE_REMAPPED_ROWS"),
    Metric("gpu_remap_pending", "1 if the GPU needs a reset to replace a memory row.",
           (), "DEV_ROW_REMAP_PENDING"),
    Metric("gpu_remap_failed", "1 if a memory row could not be replaced.",
           (), "DEV_ROW_REMAP_FAILURE"),
    Metric("gpu_recovery_action",
           "What the driver asks for: 0 nothing, 1 reset, 2 reboot, 3 drain peer-to-peer traffic, "
           "4 drain and reset, 5 recover the IMEX domain, 6 bus reset, 7 system reboot."),
    Metric("gpu_xid_errors_total",
           "XID events since NVML was opened. One fault can send several. "
           "The count is kept while the GPU is down.",
           ("xid",), "DEV_XID_ERRORS"),
    Metric("gpu_xid_last_timestamp_seconds", "When this XID was last seen.", ("xid",)),
    Metric("gpu_xid_info", "The action that NVIDIA recommends for this XID.", ("xid", "action")),

    Metric("gpu_pcie_generation", "Current PCIe generation. It drops while the GPU is idle.",
           (), "DEV_PCIE_LINK_GEN"),
    Metric("gpu_pcie_max_generation", "Highest PCIe generation.", (), "DEV_PCIE_MAX_LINK_GEN"),
    Metric("gpu_pcie_width", "Current PCIe lanes.", (), "DEV_PCIE_LINK_WIDTH"),
    Metric("gpu_pcie_max_width", "Maximum PCIe lanes.", (), "DEV_PCIE_MAX_LINK_WIDTH"),
    Metric("gpu_pcie_replays_total", "PCIe packets sent again.", (), "DEV_PCIE_REPLAY_COUNTER"),
    Metric("gpu_pcie_transmit_bytes_total", "Bytes sent over PCIe.", (), "PROF_PCIE_TX_BYTES"),
    Metric("gpu_pcie_receive_bytes_total", "Bytes received over PCIe.", (), "PROF_PCIE_RX_BYTES"),
    Metric("gpu_pcie_transmit_bytes_per_second",
           "PCIe send rate in a 20 ms sample. Present only if there is no byte counter."),
    Metric("gpu_pcie_receive_bytes_per_second",
           "PCIe receive rate in a 20 ms sample. Present only if there is no byte counter."),

    Metric("gpu_nvlink_up", "1 if the link is active, or asleep to save power.", ("link",)),
    Metric("gpu_nvlink_transmit_bytes_total", "Bytes sent over all links.",
           (), "PROF_NVLINK_TX_BYTES"),
    Metric("gpu_nvlink_receive_bytes_total", "Bytes received over all links.",
           (), "PROF_NVLINK_RX_BYTES"),
    Metric("gpu_nvlink_errors_total", "Replay, recovery, CRC and receive errors over all links.",
           ("type",), "DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL"),

    Metric("gpu_mig_enabled", "1 if the GPU is split by MIG. It then has no utilisation.",
           (), "DEV_MIG_MODE"),
    Metric("gpu_mig_info", "A MIG instance, by its GPU instance id.",
           (*_MIG, "profile", "mig_uuid")),
    Metric("gpu_mig_memory_used_bytes", "Memory in use in the instance.", _MIG, "DEV_FB_USED"),
    Metric("gpu_mig_memory_total_bytes", "Memory of the instance.", _MIG, "DEV_FB_TOTAL"),
    Metric("gpu_mig_sm_active_ratio", "Share of the instance's multiprocessors that had work.",
           _MIG, "PROF_SM_ACTIVE"),

    Metric("gpu_processes", "Processes that one owner has on the GPU.", OWNER_LABELS),
    Metric("gpu_process_memory_bytes", "GPU memory used by one owner's processes.", OWNER_LABELS),
    Metric("gpu_process_utilization_ratio", "One owner's share of the GPU's time.", OWNER_LABELS),
)
# fmt: on
