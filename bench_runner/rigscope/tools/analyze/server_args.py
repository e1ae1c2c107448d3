"""The few server arguments that are kept. The others may contain the server's API key."""

import re
from typing import Any

from rigscope.tools.analyze.common import Json

_ALLOWED = (
    *("tp_size", "dp_size", "pp_size", "ep_size", "nnodes", "enable_dp_attention"),
    *("disaggregation_mode", "disaggregation_transfer_backend", "chunked_prefill_size", "version"),
)
_PLAIN = re.compile(r"[\w.+-]{1,40}", re.ASCII)
_QUOTED = r"'[^']*'|\"[^\"]*\""
_ARGUMENT = re.compile(rf"""['"]?(\w+)['"]?(?:=|: )({_QUOTED}|[^\s,(){{}}]*)""")
_CONSTANTS = {"True": True, "False": False, "None": None}


def allowed_args(arguments: Any) -> Json:
    found = {name: arguments.get(name) for name in _ALLOWED} if isinstance(arguments, dict) else {}
    return {
        name: value
        for name, value in found.items()
        if isinstance(value, int | str) and _PLAIN.fullmatch(str(value))
    }


def args_in_log(block: bytes) -> Json:
    if (start := block.find(b"server_args=")) < 0:
        return {}
    line = block[start : start + 100_000].partition(b"\n")[0].decode(errors="replace")
    return allowed_args({name: _value(text) for name, text in _ARGUMENT.findall(line)})


def _value(text: str) -> Any:
    return (
        int(text) if re.fullmatch(r"-?\d{1,18}", text) else _CONSTANTS.get(text, text.strip("'\""))
    )
