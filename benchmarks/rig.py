"""Eight stand-in GPUs and eight stand-in HCAs whose values move, and the verdict on a target."""

from pathlib import Path

from tests.rig import fakesys
from tests.rig.fleet import stand_in_driver


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sysfs = fakesys.make(folder / "sys")
        # Values must move as real ones do, or the cache of rendered text would hide the cost.
        self.env = {"FAKENVML_MOVING": "1", "FAKENVML_GPM": "all"} | stand_in_driver(folder)


def check(name: str, value: float, limit: float) -> bool:
    print(f"{name:42}{value:7.2f}  at most {limit:.2f}  {'ok' if value <= limit else 'MISSED'}")
    return value <= limit
