"""PyTorch is optional and slow to import, so only the workloads that need it load it."""

import importlib
import re

from rigscope_exporter.common.errors import UsageError


def require_torch() -> None:
    """Call this before importing a module that imports torch."""
    try:
        importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise UsageError(
            f"This needs PyTorch ({error}). Add it with `pip install torch`, or in "
            "rigscope's folder with `pip install '.[train]'`."
        ) from None


def parse_device(text: str) -> str:
    """Checks only the spelling. Whether the device exists is known once torch is loaded."""
    name = text.strip().lower()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise ValueError("auto, cpu, mps, cuda or cuda:N")
    return name
