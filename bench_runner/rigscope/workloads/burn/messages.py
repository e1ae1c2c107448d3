"""What the burn-in and the worker process of each device say to each other."""

from typing import Literal, NamedTuple

Test = Literal["matmul", "patterns", "bandwidth", "upload"]


class Start(NamedTuple):
    device: str
    matrix_size: int
    memory_bytes: int | None  # to test with patterns; None for the device's default


class RunTest(NamedTuple):
    test: Test
    seconds: float


class Connect(NamedTuple):
    """Frees the memory of the other tests, and connects to the other workers."""

    store: str | tuple[str, int]  # a file's path, or the host and port of torchrun's store
    prefix: str  # of the keys in that store
    rank: int
    size: int


class AllReduce(NamedTuple):
    groups: list[list[int]]  # the workers' ranks; the groups work at the same time


class Ready(NamedTuple):
    model: str
    uuid: str | None  # as telemetry names the GPU
    memory_bytes: int | None
    tested_bytes: int
    precision: str


class Measured(NamedTuple):
    per_second: float | None = None  # bytes, or floating-point operations
    wrong_values: int = 0


class Failed(NamedTuple):
    reason: str
    is_out_of_memory: bool = False  # then the device is in use, and not faulty


Order = Start | RunTest | Connect | AllReduce
Reply = Ready | Measured | Failed
