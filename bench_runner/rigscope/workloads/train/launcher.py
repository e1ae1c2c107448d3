"""A process's place in a job that torchrun, or a launcher like it, has started."""

import os
from typing import NamedTuple


class Place(NamedTuple):
    rank: int = 0
    ranks: int = 1
    local_rank: int = 0
    local_ranks: int = 1


def own_place() -> Place:
    names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    rank, ranks, local_rank, local_ranks = (
        int(text) if (text := os.environ.get(name, "")).isdecimal() else None for name in names
    )
    if rank is None or not ranks:
        return Place()
    return Place(rank, ranks, local_rank or 0, local_ranks or ranks)


def ranks_in_case() -> dict[str, int]:
    """More ranks make a larger step, and so another load."""
    ranks = own_place().ranks
    return {"ranks": ranks} if ranks > 1 else {}
