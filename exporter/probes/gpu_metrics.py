"""The GPU metrics. Every vendor's probe uses these names, with the labels `gpu` and `uuid`."""

from exporter.probes.readings import Metric

GPU_METRICS = (
    Metric("gpu_up", "1 if the GPU answers; 0 if it is lost, forbidden or hung."),
    Metric("gpu_info", "What the GPU is.", ("vendor", "model", "driver", "pci_address")),
    Metric("gpu_utilization_ratio", "Share of the last moment in which any kernel ran."),
    Metric("gpu_memory_used_bytes", "Memory in use, without what the driver reserves."),
    Metric("gpu_memory_total_bytes", "Memory installed."),
    Metric("gpu_power_watts", "Power drawn by the board."),
    Metric("gpu_energy_joules_total", "Energy used since the driver was loaded."),
    Metric("gpu_temperature_celsius", "Temperature of the die."),
    Metric("gpu_clock_hertz", "Current frequency of each clock.", ("clock",)),
)
