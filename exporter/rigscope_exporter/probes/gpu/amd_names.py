"""An AMD GPU's model. Only server cards store their name, so a Radeon's is looked up."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, islice, takewhile
from pathlib import Path

from rigscope_exporter.probes.sysfs import read_text

# libdrm's list tells apart the cards that share a chip. The PCI list names them all at once.
_LIBDRM_LISTS = ("opt/amdgpu/share/libdrm/amdgpu.ids", "usr/share/libdrm/amdgpu.ids")
_PCI_LISTS = ("usr/share/misc/pci.ids", "usr/share/hwdata/pci.ids")


def model_name(gpu: Path, rootfs: str) -> str:
    if name := read_text(gpu / "product_name"):
        return name
    device, revision = (
        (read_text(gpu / file) or "").removeprefix("0x").lower() for file in ("device", "revision")
    )
    if not device:
        return "AMD GPU"
    return next(_listed_names(rootfs, device, revision), f"AMD GPU 1002:{device}")


def _listed_names(rootfs: str, device: str, revision: str) -> Iterator[str]:
    for path in _LIBDRM_LISTS:
        for line in _lines(Path(rootfs, path)):
            *ids, name = (field.strip() for field in line.split(",", 2))
            if [number.lower() for number in ids] == [device, revision]:
                yield name
    for path in _PCI_LISTS:
        from_amd = dropwhile(lambda line: not line.startswith("1002 "), _lines(Path(rootfs, path)))
        for line in takewhile(lambda line: line[0] in "\t#\n", islice(from_amd, 1, None)):
            if line.startswith(f"\t{device} "):  # 744c  Navi 31 [Radeon RX 7900 XT/7900 XTX]
                cards = re.search(r"\[(.+)\]", line)
                yield f"AMD {cards[1] if cards else line.partition(' ')[2].strip()}"


def _lines(path: Path) -> Iterator[str]:
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
        yield from file
