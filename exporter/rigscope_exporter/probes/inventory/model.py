"""What an inventory holds. None is unknown."""

import msgspec


class Cpu(msgspec.Struct, frozen=True, kw_only=True):
    brand: str | None = None
    vendor: str | None = None
    family: int | None = None
    model: int | None = None  # on Arm, the part number
    stepping: int | None = None
    physical_cores: int | None = None
    logical_cores: int | None = None
    vector_extensions: list[str] = []
    governor: str | None = None
    max_clock_hertz: int | None = None
    clock_hertz: int | None = None  # when the inventory was taken


class NumaNode(msgspec.Struct, frozen=True):
    node: int
    cpus: str  # as the kernel lists them: 0-31,64-95
    memory_bytes: int | None


class Limits(msgspec.Struct, frozen=True):
    """What this process may use, where that is less than the host has."""

    cpus: float | None = None
    memory_bytes: int | None = None


class Gpu(msgspec.Struct, frozen=True, kw_only=True):
    index: int
    uuid: str | None = None
    vendor: str | None = None
    model: str | None = None
    driver: str | None = None
    memory_bytes: int | None = None
    memory_bandwidth_bytes_per_second: float | None = None  # the bus's peak
    unified_memory: bool | None = None
    error: str | None = None


class Hca(msgspec.Struct, frozen=True, kw_only=True):
    device: str
    port: str
    model: str | None
    firmware: str | None
    link_layer: str | None
    rate_bytes_per_second: float | None
    active: bool | None


class Inventory(msgspec.Struct, frozen=True, kw_only=True):
    hostname: str
    host_id: str | None
    cloud: str | None = None
    instance_type: str | None = None
    virtual_machine: bool | None = None
    container: bool = False
    kubernetes: bool = False
    slurm: bool = False
    platform: str
    os: str
    kernel: str
    architecture: str
    apple_silicon: bool = False
    cpu: Cpu
    numa: list[NumaNode] = []
    memory_bytes: int
    limits: Limits = Limits()
    gpu_count: int | None = None  # unknown while a driver does not answer
    gpus: list[Gpu] = []
    cuda_driver_version: str | None = None  # the newest CUDA that the driver can run
    cuda_toolkit_version: str | None = None
    hcas: list[Hca] = []
    packages: dict[str, str] = {}
    environment: dict[str, str] = {}
    probe_problems: dict[str, str] = {}  # why the lists of devices may be incomplete
