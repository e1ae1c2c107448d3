"""An AMD GPU's RAS counts. Only cards with ECC, such as the Instinct series, have them."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rigscope_exporter.probes.readings import Sample
from rigscope_exporter.probes.sysfs import list_names, read_text

_TYPES = {"ce": "corrected", "ue": "uncorrected"}
_PAGE_STATES = {"R": "reserved", "P": "pending", "F": "failed"}


def read_ras(gpu: Path) -> Iterator[Sample]:
    errors: Counter[str] = Counter()
    for name in list_names(gpu / "ras"):
        if name.endswith("_err_count"):  # one file for each block, such as umc or gfx
            text = read_text(gpu / "ras" / name) or ""
            for kind, count in re.findall(r"^([cu]e): *([0-9]{1,19})", text, re.MULTILINE):
                errors[_TYPES[kind]] += int(count)
    for kind, total in errors.items():
        yield Sample("gpu_ecc_errors_total", total, {"type": kind})
    try:
        pages = (gpu / "ras/gpu_vram_bad_pages").read_text(errors="replace")
    except OSError:
        return
    flags = Counter(re.findall(r": *([RPF]) *$", pages, re.MULTILINE))
    for flag, state in _PAGE_STATES.items():
        yield Sample("gpu_bad_pages", flags[flag], {"state": state})
