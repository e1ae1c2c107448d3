"""Parsers for single settings. Each raises ValueError with what the value must be."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from rigscope_exporter.common.text import MAX_LABEL_CHARACTERS, valid_text

TIME_UNITS = {
    "us": 1e-6,
    "µs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "min": 60,
    "h": 3600,
    "d": 86_400,
}
_LOG_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "warning": logging.WARNING,
    "error": logging.ERROR,
}
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


def listen_address(text: str) -> tuple[str, int]:
    host, colon, port = text.strip().rpartition(":")
    if "/" in host or not (
        colon and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536
    ):
        raise ValueError("HOST:PORT, such as 127.0.0.1:24835")
    return host.strip("[]"), int(port)


def number(kind: type[float], least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        wanted = ValueError(f"a {'whole ' if kind is int else ''}number from {least} to {most}")
        try:
            value = kind(text)
        except ValueError:
            raise wanted from None
        if not least <= value <= most:
            raise wanted
        return value

    return parse


def in_seconds(text: str) -> str:
    """`500ms` as `0.5`. Other text is returned unchanged, for the number parser to check."""
    match = re.fullmatch(
        rf"\s*(\d{{1,12}}\.?\d*|\.\d+)\s*({'|'.join(TIME_UNITS)})\s*", text.lower()
    )
    return f"{float(match[1]) * TIME_UNITS[match[2]]:.12g}" if match else text


def as_share(text: str) -> str:
    """`95%` as `0.95`. Other text is returned unchanged."""
    match = re.fullmatch(r"\s*(\d{1,9}\.?\d*|\.\d+)\s*%\s*", text)
    return f"{float(match[1]) / 100:.12g}" if match else text


def seconds(least: float, most: float) -> Callable[[str], float]:
    parse = number(float, least, most)
    return lambda text: parse(in_seconds(text))


def folder(text: str) -> str:
    path = Path(text).expanduser()
    if not path.is_dir():
        raise ValueError("a folder that exists")
    return str(path.absolute())


def label(text: str) -> str:
    if len(text) > MAX_LABEL_CHARACTERS or valid_text(text) != text:
        raise ValueError(f"valid text of at most {MAX_LABEL_CHARACTERS} characters")
    return text


def pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"a regular expression ({error})") from None
    return text


def log_level(text: str) -> int:
    if text.lower() not in _LOG_LEVELS:
        raise ValueError("debug, info, warn or error")
    return _LOG_LEVELS[text.lower()]


def switch(text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise ValueError("true or false")
    return _SWITCHES[text.lower()]
