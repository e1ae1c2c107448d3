"""Version numbers. Apart from the inventory, whose imports would enlarge the NVML process."""


def cuda_version(number: int) -> str:
    """12040 is 12.4."""
    return f"{number // 1000}.{number % 1000 // 10}"
