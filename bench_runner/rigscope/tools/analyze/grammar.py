"""SGLang's time-stats line, in any version.

A log has millions of lines in very few shapes. So one line of each shape is parsed slowly, to
build a regular expression that reads all lines of that shape quickly.
"""

import re
from typing import NamedTuple

MARKER = b"Stats("
ROLES = ("prefill", "decode", "unified")
# Beside the durations, which keep their printed names.
RID, ROOM, LOGGED_AT, ENTRY, KV_MIB, KV_GIB_PER_SECOND = (
    f"#{name}" for name in ("rid", "room", "logged_at", "entry", "kv_mib", "kv_speed")
)

HEAD = re.compile(rb"Req ?Time ?Stats\(", re.IGNORECASE)
_LINE = re.compile(rb"(Req ?Time ?Stats\()(rid=.*?\btype=(\w+).*?)(\): ?)(.*)", re.IGNORECASE)
_HEADER_FIELD = re.compile(rb"(?:^|(?<=, ))([\w #]+)=(.*?)(?=, [\w #]+=|$)")
_NUMBER = rb"[-+.\deinaf]+"
_FIELD = re.compile(
    rb"([\s,;=+]*)([#\w]+)"
    rb"(?:(=|\()(-?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf))( ?[A-Za-z/]*\b\)?)|=[^\s,;]+)"
)
_PREFIX = rb"(?:.{0,300}?(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d{1,3})?))?.*?"
# Ray's colours and notes, a fork's JSON, or the rest of Docker's.
_TRAILER = rb'[\s,;]*(?:[\x1b\[{"\\|].*)?$'
_TRAILER_START = re.compile(rb'[\x1b\[{"\\|]')
_SECONDS = {b"ms": 1e-3, b"s": 1.0, b"us": 1e-6}
_OTHERS = {
    (b"transfer_total", b"MB"): KV_MIB,
    (b"transfer_speed", b"GB/s"): KV_GIB_PER_SECOND,
    (b"entry_time", b""): ENTRY,
}
_NEEDED = {"queue_duration", "forward_duration"}
_LONGEST_LINE = 1 << 16


class Shape(NamedTuple):
    pattern: re.Pattern[bytes]
    role: str
    columns: tuple[tuple[str, float], ...]  # for each group: its name, and its unit in seconds


def shape_of(line: bytes) -> Shape | None:
    """None if the line is cut or garbled."""
    if len(line) > _LONGEST_LINE or not (whole := _LINE.search(line)):
        return None
    opening, header, role, closing, body = whole.groups()
    columns: list[tuple[str, float]] = [(LOGGED_AT, 1)]

    def generalise(field: re.Match[bytes]) -> bytes:
        name = field[1].lower()
        if name in {b"rid", b"bootstrap_room"}:
            columns.append((RID if name == b"rid" else ROOM, 1))
            return field[1] + (rb"=(.*?)" if b"," in field[2] else rb"=([^,]*)")
        return re.escape(field[0]) if name == b"type" else re.escape(field[1]) + rb"=[^,]*?"

    pattern = (
        _PREFIX + re.escape(opening) + b", ".join(map(generalise, _HEADER_FIELD.finditer(header)))
    )
    if (fields := _fields(_TRAILER_START.split(body)[0].rstrip(b" \t,;"), columns)) is None:
        return None
    names = [name for name, _ in columns]
    compiled = re.compile(pattern + re.escape(closing) + fields + _TRAILER)
    is_sound = set(names) >= _NEEDED and len(names) == len(set(names)) and compiled.match(line)
    return Shape(compiled, role.decode().lower(), tuple(columns)) if is_sound else None


def _fields(body: bytes, columns: list[tuple[str, float]]) -> bytes | None:
    pattern, place = b"", 0
    while place < len(body):
        if not (field := _FIELD.match(body, place)):
            return None
        gap, name, sign, _, ending = field.groups()
        unit, place = (ending or b"").strip(b" )"), field.end()
        if unit in _SECONDS or (sign and name.endswith(b"_ms")):
            columns.append((name.decode(), _SECONDS.get(unit, 1e-3)))
        elif (name, unit) in _OTHERS and sign:
            columns.append((_OTHERS[name, unit], 1))
        elif name.endswith(b"_duration") or name in {b"transfer_total", b"transfer_speed"}:
            return None  # its unit was cut off
        else:
            pattern += re.escape(gap + name) + (
                re.escape(sign) + _NUMBER + re.escape(ending) if sign else rb"=[^\s,;]+"
            )
            continue
        pattern += re.escape(gap + name + sign) + b"(%b)" % _NUMBER + re.escape(ending)
    return pattern
