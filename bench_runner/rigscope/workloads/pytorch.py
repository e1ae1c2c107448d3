"""Loads the modules that need torch, which is an extra and slow to import."""

import importlib
from types import ModuleType

from rigscope_exporter.common.errors import UsageError


def with_torch(module: str) -> ModuleType:
    try:
        importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise UsageError(
            f"This needs PyTorch ({error}). Add it with `pip install torch`, or in "
            "rigscope's folder with `pip install '.[train]'`."
        ) from None
    return importlib.import_module(f"{__package__}.{module}")
