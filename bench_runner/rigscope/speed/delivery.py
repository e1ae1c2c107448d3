"""What each class of device really delivers when llama.cpp or Ollama decodes one sequence.

    seconds for a token = bytes read / (efficiency x nominal bandwidth) + fixed cost

`benchmarks/recommend_accuracy.py` fits the figures of the GPU classes to published speeds.
"""

from typing import NamedTuple

from rigscope.speed.peaks import matching_devices

_LEAST_HBM_BYTES_PER_SECOND = 1.85e12  # no GDDR card is as fast


class TokenCost(NamedTuple):
    seconds_per_byte: float
    fixed_seconds: float  # starting kernels, sampling, and other work that reads few bytes

    def seconds(self, read_bytes: float) -> float:
        return read_bytes * self.seconds_per_byte + self.fixed_seconds


class DeviceClass(NamedTuple):
    name: str
    efficiency: float
    fixed_seconds: float
    range_factor: float  # nine real speeds in ten are within this factor of the prediction

    def cost(self, bytes_per_second: float) -> TokenCost:
        return TokenCost(1 / (self.efficiency * bytes_per_second), self.fixed_seconds)


NVIDIA = DeviceClass("NVIDIA without HBM", 0.84, 0.0015, 1.3)
HBM = DeviceClass("GPU with HBM", 0.56, 0.0024, 1.4)
RADEON = DeviceClass("AMD Radeon", 0.86, 0.0029, 1.3)
APPLE = DeviceClass("Apple", 0.87, 0.0041, 1.2)
APPLE_ULTRA = DeviceClass("Apple Ultra", 0.76, 0.0049, 1.35)
ANY_GPU = DeviceClass("Unknown GPU", 0.82, 0.0021, 1.45)
CPU = DeviceClass("CPU", 0.6, 0.003, 2.0)  # assumed, not fitted

_CLASS_OF_FAMILY = {
    "nvidia": NVIDIA,
    "hbm": HBM,
    "radeon": RADEON,
    "apple": APPLE,
    "apple-ultra": APPLE_ULTRA,
}


def gpu_class(name: str, bytes_per_second: float | None) -> DeviceClass:
    """By the GPU's name if it is in the table of devices, and otherwise by its bandwidth."""
    if devices := matching_devices(name):
        return _CLASS_OF_FAMILY[devices[0].family]
    return HBM if (bytes_per_second or 0) >= _LEAST_HBM_BYTES_PER_SECOND else ANY_GPU
