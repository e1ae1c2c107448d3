"""What a training run found out about its steps. Its limit is judged from this."""

import msgspec

EVIDENCE = "step_evidence"  # its key in the run's params


class Loader(msgspec.Struct, frozen=True, kw_only=True):
    """The user's loader, as `run.batches` saw it."""

    workers: int | None = None  # its `num_workers`, if it has one
    cpu_share: float = 1  # of the time in the loader; the rest waited for a disk or a network
    is_upper_bound: bool = False  # the device may have worked during a part of the wait


class Evidence(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Times and FLOPs are those of one step on one rank."""

    device_name: str | None = None  # cpu, mps or a GPU's model
    devices: int = 1  # that this rank uses
    precision: str = "fp32"
    threads: int | None = None  # of torch, on the CPU
    cores: int = 1  # that this rank may use
    flops: float | None = None
    cpu_seconds: float | None = None  # of all this process's threads
    loader: Loader | None = None
    # Only `rigscope train` knows the rest, because it takes extra steps to find out.
    is_reference: bool = False
    batch_size: int | None = None
    is_batch_searched: bool = False  # the search measures other batches, so none is advised
    fixed_share: float | None = None  # of a step alone: the time that a larger batch does not raise
    moved_bytes: float | None = None  # that its operations read and write, in memory or a cache
    alone_seconds: list[float] = []  # each rank's step without exchanging gradients
