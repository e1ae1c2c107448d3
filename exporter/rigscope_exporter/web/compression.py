"""Compresses a scrape without redoing the parts that have not changed."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

_LEVEL = 1  # level 9 is 12% smaller, but makes the whole exporter use 50% more CPU
_GZIP_FORMAT = 16 + zlib.MAX_WBITS


class _Stage(NamedTuple):
    text: bytes
    compressed: bytes
    stream: Any  # the compressor, as it was after this text


class PrefixGzip:
    """Makes one gzip member, because curl reads no more than one."""

    def __init__(self) -> None:
        self._stages: list[_Stage] = []

    def compress(self, steady: Sequence[bytes], moving: bytes) -> bytes:
        """In `steady`, put the part that changes least often first."""
        stages = self._stages
        for place, text in enumerate(steady):
            if place == len(stages) or stages[place].text != text:
                del stages[place:]
                stream = self._resume()
                stages.append(_Stage(text, stream.compress(text), stream))
        stream = self._resume()
        return b"".join([*(s.compressed for s in stages), stream.compress(moving), stream.flush()])

    def _resume(self) -> Any:
        if self._stages:
            return self._stages[-1].stream.copy()
        return zlib.compressobj(_LEVEL, wbits=_GZIP_FORMAT)
