"""The process that tests one device. A GPU that hangs or crashes stops only its own worker."""

import os
from contextlib import suppress

import torch

from rigscope.workloads.burn import all_reduce
from rigscope.workloads.burn.device import DeviceTests, Operations
from rigscope.workloads.burn.messages import (
    AllReduce,
    Connect,
    Failed,
    Measured,
    Order,
    Reply,
    Start,
)
from rigscope.workloads.train import devices
from rigscope_exporter.common.children import connect_to_parent


class Worker:
    def __init__(self, operations: Operations) -> None:
        self._operations = operations

    def answer(self, order: Order) -> Reply:
        try:
            return self._carry_out(order)
        except (RuntimeError, MemoryError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0][:300].rstrip(".")
            return Failed(reason or type(error).__name__, devices.is_out_of_memory(error))

    def _carry_out(self, order: Order) -> Reply:
        if isinstance(order, Start):
            self._device = torch.device(order.device)
            if self._device.type == "cuda":
                torch.cuda.set_device(self._device)
            self._tests = DeviceTests(order, self._operations)
            return self._tests.describe()
        if isinstance(order, Connect):
            del self._tests
            devices.release_memory(self._device)  # NCCL needs some for its buffers
            all_reduce.connect(order, self._device)
            return Measured()
        if isinstance(order, AllReduce):
            return all_reduce.all_reduce(order, self._device)
        measured: Measured = getattr(self._tests, order.test)(order.seconds)
        return measured


def main() -> None:
    # Products must repeat bit for bit. These settings keep cuBLAS and rocBLAS from using atomics.
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.set_deterministic_debug_mode("warn")
    parent, worker = connect_to_parent(), Worker(Operations())
    with suppress(EOFError, OSError):
        while True:
            parent.send(worker.answer(parent.receive()))  # type: ignore[arg-type]
    os._exit(0)  # NCCL's clean-up could wait for workers that are gone


if __name__ == "__main__":
    main()
