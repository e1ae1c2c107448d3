"""The tests of one device. The same code runs on a GPU and on the CPU. This needs torch."""

import itertools
import math
import time
from collections.abc import Iterator

import torch

from rigscope.telemetry.machine import available_memory_bytes
from rigscope.workloads.burn.messages import Measured, Ready, Start
from rigscope.workloads.burn.settings import CPU_MEMORY_MIB
from rigscope.workloads.train import devices
from rigscope.workloads.train.launcher import rank_info
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory.cpu import describe_cpu, read_cpuinfo
from rigscope_exporter.records.units import counted

_FREE_MEMORY_SHARE = 0.9
_SHARED_MEMORY_SHARE = 0.5  # of main memory, which other programs need too
_CHUNK_BYTES = {"cuda": 256 << 20, "cpu": 8 << 20}  # on a GPU, larger than its cache
_BATCH = {"cuda": 8, "cpu": 1}  # calls between two waits, during which a GPU is idle
_BANDWIDTH_BYTES = 1 << 30  # many times the largest GPU's cache
_TOLERANCE = 0.03  # of a product's standard deviation: about ten times the rounding of float16
_ALTERNATING_BITS = 0x5555_5555_5555_5555
# An odd multiplier gives each address a different value, and spreads it over all the bits.
_ADDRESS_MULTIPLIER = 0x2545_F491_4F6C_DD1D
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class Operations:
    """The work whose results are verified. Tests replace a method to imitate faulty hardware."""

    def multiply(self, left: torch.Tensor, right: torch.Tensor, product: torch.Tensor) -> None:
        torch.matmul(left, right, out=product)

    def write(self, target: torch.Tensor, values: torch.Tensor) -> None:
        target.copy_(values)

    def upload(self, target: torch.Tensor, values: torch.Tensor) -> None:
        target.copy_(values, non_blocking=True)


class DeviceTests:
    def __init__(self, start: Start, operations: Operations) -> None:
        self._device = device = torch.device(start.device)
        self._operations, self._is_gpu = operations, device.type == "cuda"
        self._left, self._right = self._matrices(start.matrix_size)
        self._products = [torch.zeros_like(self._left) for _ in range(_BATCH[device.type])]
        self._reference = torch.zeros_like(self._left)
        operations.multiply(self._left, self._right, self._reference)
        self._unreported_wrong_values = self._count_inexact(self._reference)
        self._words = self._allocate(start.memory_bytes)
        self._chunks = torch.split(self._words, _CHUNK_BYTES[device.type] // 8)
        self._patterns = itertools.cycle((None, 0, _ALTERNATING_BITS))

    def describe(self) -> Ready:
        facts = devices.describe(self._device)
        memory_bytes = facts.get("gpu_memory_bytes")
        return Ready(
            model=str(facts.get("gpu") or _cpu_model()),
            uuid=devices.telemetry_name(self._device),
            memory_bytes=memory_bytes if isinstance(memory_bytes, int) else None,
            tested_bytes=self._words.nbytes,
            precision=str(self._left.dtype).removeprefix("torch."),
        )

    def matmul(self, seconds: float) -> Measured:
        """Every product must equal the first one, bit for bit. Only the products are timed."""
        wrong, self._unreported_wrong_values = self._unreported_wrong_values, 0
        count, busy_seconds, deadline = 0, 0.0, time.monotonic() + seconds
        while not count or time.monotonic() < deadline:
            started = self._now()
            for product in self._products:
                self._operations.multiply(self._left, self._right, product)
            busy_seconds += self._now() - started
            count += len(self._products)
            for product in self._products:
                wrong += count_different(product, self._reference)
                product.zero_()  # so that a product that was never written is wrong too
        return Measured(count * 2 * len(self._left) ** 3 / busy_seconds, wrong)

    def patterns(self, seconds: float) -> Measured:
        """Each call takes at least one pattern and its inverse, so that every bit is 0 and 1."""
        wrong, deadline = 0, time.monotonic() + seconds
        while True:
            pattern = next(self._patterns)
            wrong += self._write_and_verify(pattern, 0) + self._write_and_verify(pattern, -1)
            if time.monotonic() >= deadline:
                return Measured(wrong_values=wrong)

    def bandwidth(self, seconds: float) -> Measured:
        """Reads the memory that the patterns were written to."""
        # Ordinary numbers replace the patterns, some of which a CPU adds slowly.
        buffer = self._words[: _BANDWIDTH_BYTES // 8].view(torch.float32).fill_(1)
        count, started = 0, self._now()
        while True:
            for _ in range(_BATCH[self._device.type]):
                buffer.sum()
                count += 1
            if (took := self._now() - started) >= seconds:
                return Measured(count * buffer.nbytes / took)

    def upload(self, seconds: float) -> Measured:
        """Copies from main memory to the device, and compares what arrived with what was sent."""
        target = self._chunks[0]
        values = torch.empty(len(target), dtype=torch.int64, pin_memory=self._is_gpu).random_()
        wrong, count, busy_seconds, deadline = 0, 0, 0.0, time.monotonic() + seconds
        while not count or time.monotonic() < deadline:
            target.zero_()
            started = self._now()
            self._operations.upload(target, values)
            busy_seconds += self._now() - started
            count += 1
            wrong += count_different(target.cpu(), values)
        speed = count * values.nbytes / busy_seconds
        return Measured(speed if self._is_gpu else None, wrong)

    def _matrices(self, size: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Random values, because a GPU draws less power with simple ones."""
        generator = torch.Generator(self._device).manual_seed(0)
        values = torch.randn(2, size, size, generator=generator, device=self._device)
        if not self._is_gpu:
            # A CPU library may add in another order each time. Sums of these values are exact,
            # and no value is zero, whose sign could differ.
            values = ((values * 4).floor().clamp(-16, 15) + 0.5) / 4
        left, right = values.to(torch.float16 if self._is_gpu else torch.float32)
        return left, right

    def _count_inexact(self, product: torch.Tensor) -> int:
        """Finds an error that every product repeats: a wider type uses other arithmetic units."""
        wider = torch.float32 if self._is_gpu else torch.float64
        error = (self._left.to(wider) @ self._right.to(wider)).sub_(product).abs_()
        is_close = error <= _TOLERANCE * math.sqrt(len(product))  # false for NaN
        return product.numel() - int(is_close.count_nonzero())

    def _allocate(self, wanted_bytes: int | None) -> torch.Tensor:
        devices.release_memory(self._device)
        host_bytes = available_memory_bytes() / rank_info().local_ranks
        shared_bytes = _SHARED_MEMORY_SHARE * host_bytes
        if not self._is_gpu:
            if wanted_bytes and wanted_bytes > _FREE_MEMORY_SHARE * host_bytes:
                raise MemoryError  # Linux would grant it, and then kill a process
            default_bytes = min(CPU_MEMORY_MIB << 20, shared_bytes)
        elif torch.cuda.get_device_properties(self._device).is_integrated:
            default_bytes = shared_bytes
        else:
            free_bytes = torch.cuda.mem_get_info(self._device)[0]
            # A comparison needs room for the expected values and for its result.
            default_bytes = min(
                _FREE_MEMORY_SHARE * free_bytes, free_bytes - 6 * _CHUNK_BYTES["cuda"]
            )
        if (size_bytes := wanted_bytes or int(default_bytes)) < 1 << 20:
            raise MemoryError
        return torch.empty(size_bytes // 8, dtype=torch.int64, device=self._device)

    def _write_and_verify(self, pattern: int | None, inversion: int) -> int:
        """All is written before any is read, so that the values come from memory and no cache."""
        for chunk, values in self._expected(pattern, inversion):
            self._operations.write(chunk, values)
        return sum(itertools.starmap(count_different, self._expected(pattern, inversion)))

    def _expected(
        self, pattern: int | None, inversion: int
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Without a pattern, each word depends on its address, which finds faulty address lines."""
        values = torch.full_like(self._chunks[0], (pattern or 0) ^ inversion)
        for index, chunk in enumerate(self._chunks):
            if pattern is None:
                torch.arange(index * len(values), (index + 1) * len(values), out=values)
                values.mul_(_ADDRESS_MULTIPLIER).bitwise_xor_(inversion)
            yield chunk, values[: len(chunk)]

    def _now(self) -> float:
        devices.synchronise(self._device)
        return time.perf_counter()


def _cpu_model() -> str:
    """With the number of threads, because only equal devices are compared."""
    model = describe_cpu(ProbeSettings(), read_cpuinfo(ProbeSettings())).brand
    return f"{model or 'CPU'}, {counted(torch.get_num_threads(), 'thread')}"


def count_different(actual: torch.Tensor, expected: torch.Tensor) -> int:
    """Compares bits and not numbers: as numbers, 0 equals -0 and NaN differs from itself."""
    integer = _INTEGERS[actual.element_size()]
    actual, expected = actual.view(integer), expected.view(integer)
    return 0 if torch.equal(actual, expected) else int((actual != expected).count_nonzero())
