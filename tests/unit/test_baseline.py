"""The kernels that `rigscope baseline` times."""

import time

from rigscope.workloads.baseline.cpu_kernels import matmul_kernel, reading_kernel


def test_the_kernels_count_the_work_that_they_do():
    product, started = matmul_kernel(100), time.perf_counter()

    flops, seconds = product(0.01)

    assert 0.01 <= seconds <= time.perf_counter() - started
    assert flops % 2_000_000 == 0
    assert (
        product(1e-9)[0] == 2_000_000
    )  # one product: a multiplication and an addition, 100^3 times
    assert reading_kernel(1 << 20, threads=2)(1e-9)[0] == 1 << 20  # each thread reads its half once
