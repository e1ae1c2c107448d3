"""The rank of this process in a job that torchrun, or a launcher like it, has started."""

import os
from typing import NamedTuple


class RankInfo(NamedTuple):
    rank: int = 0
    ranks: int = 1
    local_rank: int = 0
    local_ranks: int = 1


def rank_info() -> RankInfo:
    names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    rank, ranks, local_rank, local_ranks = (
        int(text) if (text := os.environ.get(name, "")).isdecimal() else None for name in names
    )
    if rank is None or not ranks:
        return RankInfo()
    return RankInfo(rank, ranks, local_rank or 0, local_ranks or ranks)


def ranks_in_case() -> dict[str, int]:
    """A step on more ranks has more samples, so the number of ranks is part of the case."""
    ranks = rank_info().ranks
    return {"ranks": ranks} if ranks > 1 else {}
