"""Compresses a scrape without redoing the parts that have not changed."""

import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

_LEVEL = 1  # level 9 is 12% smaller, but makes the whole exporter use 50% more CPU
# A line resembles the few before it, so a small window compresses nearly as well, and is quicker.
_WINDOW_BITS, _MEMORY_LEVEL = 12, 5
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # RFC 1952: deflate, with no name and no time
_LAST_BLOCK = b"\x03\0"  # an empty one


class _Part(NamedTuple):
    text: bytes
    blocks: bytes
    checksum: int  # of all the text up to its end


class PrefixGzip:
    """Makes one gzip member, because curl reads no more than one."""

    def __init__(self) -> None:
        self._stream = zlib.compressobj(_LEVEL, zlib.DEFLATED, -_WINDOW_BITS, _MEMORY_LEVEL)
        self._parts: list[_Part] = []

    def compress(self, texts: Sequence[bytes]) -> bytes:
        """Put the text that changes least often first."""
        parts, checksum = self._parts, 0
        del parts[len(texts) :]
        for place, text in enumerate(texts):
            if place == len(parts) or parts[place].text != text:
                # After a full flush, no block refers to earlier text.
                blocks = self._stream.compress(text) + self._stream.flush(zlib.Z_FULL_FLUSH)
                parts[place:] = [_Part(text, blocks, zlib.crc32(text, checksum))]
            checksum = parts[place].checksum
        trailer = struct.pack("<II", checksum, sum(map(len, texts)))
        return b"".join([_HEADER, *(part.blocks for part in parts), _LAST_BLOCK, trailer])
