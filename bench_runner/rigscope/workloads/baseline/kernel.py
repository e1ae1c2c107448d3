"""What the CPU and GPU measurements have in common."""

from collections.abc import Callable

# A kernel works for at least the given seconds. It returns the work done (bytes read, or
# floating-point operations) and the seconds that it really took.
Kernel = Callable[[float], tuple[float, float]]
