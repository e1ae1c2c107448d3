"""Makes up PNG images. Each is different, so that no server finds one in its cache."""

import base64
import re
import struct
import zlib
from dataclasses import dataclass

import numpy as np

_LEAST_SIDE, _MOST_SIDE = 16, 8192
_SQUARE_PIXELS = 8
_SIGNATURE, _ZLIB_HEADER = b"\x89PNG\r\n\x1a\n", b"\x78\x01"
_ADLER_MODULUS = 65_521


@dataclass(frozen=True)
class ImageSize:
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def parse_image_size(text: str) -> ImageSize:
    if match := re.fullmatch(r"\s*([0-9]{1,5})\s*(?:[xX*\u00d7]\s*([0-9]{1,5})\s*)?", text):
        sides = int(match[1]), int(match[2] or match[1])
        if min(sides) >= _LEAST_SIDE and max(sides) <= _MOST_SIDE:
            return ImageSize(*sides)
    raise ValueError(f"a size such as 1280x720, with {_LEAST_SIDE} to {_MOST_SIDE} pixels a side")


class ImageMaker:
    """Draws squares of random colours, under a top row of pixels that is new in each image.

    Compressing a whole image would delay the time stamps of replies by milliseconds. So all but
    the top row is compressed and encoded once, as a PNG chunk of its own.
    """

    def __init__(self, size: ImageSize, random: np.random.Generator) -> None:
        self._random, self._row_bytes = random, 3 * size.width
        header = struct.pack(">IIBBBBB", size.width, size.height, 8, 2, 0, 0, 0)  # 8-bit RGB
        self._start = _SIGNATURE + _chunk(b"IHDR", header)
        rest = _lower_rows(size, random)
        self._rest_checksum, self._rest_bytes = zlib.adler32(rest), len(rest)
        encoded = _chunk(b"IDAT", zlib.compress(rest, 1, wbits=-15))
        # Base64 encodes three bytes at a time, so the part that is reused must lie on such a step.
        first = -len(self._head(bytes(1 + self._row_bytes))) % 3
        last = len(encoded) - (len(encoded) - first) % 3
        self._before, self._after = encoded[:first], encoded[last:]
        self._middle = base64.b64encode(encoded[first:last]).decode()

    def data_url(self) -> str:
        row = b"\0" + self._random.bytes(self._row_bytes)
        checksum = _joined_adler32(zlib.adler32(row), self._rest_checksum, self._rest_bytes)
        end = self._after + _chunk(b"IDAT", checksum.to_bytes(4)) + _chunk(b"IEND", b"")
        start = base64.b64encode(self._head(row) + self._before).decode()
        return f"data:image/png;base64,{start}{self._middle}{base64.b64encode(end).decode()}"

    def _head(self, row: bytes) -> bytes:
        uncompressed_block = struct.pack("<BHH", 0, len(row), len(row) ^ 0xFFFF) + row
        return self._start + _chunk(b"IDAT", _ZLIB_HEADER + uncompressed_block)


def _lower_rows(size: ImageSize, random: np.random.Generator) -> bytes:
    """Each row begins with its filter: 0 for plain pixels, 2 for differences to the row above."""
    rows = np.zeros((size.height - 1, 1 + 3 * size.width), np.uint8)
    rows[:, 0] = 2
    new_rows = rows[::_SQUARE_PIXELS]
    squares = (len(new_rows), -(-size.width // _SQUARE_PIXELS), 3)
    colours = random.integers(256, size=squares, dtype=np.uint8)
    pixels = colours.repeat(_SQUARE_PIXELS, axis=1)[:, : size.width]
    new_rows[:, 0], new_rows[:, 1:] = 0, pixels.reshape(len(new_rows), -1)
    return rows.tobytes()


def _chunk(kind: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)


def _joined_adler32(first: int, second: int, second_bytes: int) -> int:
    """The checksum of two texts together, from the checksum of each."""
    first_sum = (first & 0xFFFF) - 1
    low = (first_sum + (second & 0xFFFF)) % _ADLER_MODULUS
    high = ((first >> 16) + (second >> 16) + second_bytes * first_sum) % _ADLER_MODULUS
    return high << 16 | low
