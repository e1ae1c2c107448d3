"""Versions and tuning variables, found without importing or running anything."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from rigscope_exporter.common.redact import MASK, redact
from rigscope_exporter.common.text import valid_text
from rigscope_exporter.probes.gpu.versions import cuda_version
from rigscope_exporter.probes.sysfs import first_match

MORE_VARIABLES = "RIGSCOPE_INVENTORY_ENV"

_PACKAGES = (
    "torch",
    "vllm",
    "sglang",
    *(
        f"{name}{build}"
        for name in ("paddlepaddle", "fastdeploy")
        for build in ("", "-gpu", "-xpu")
    ),
    "fastdeploy-python",
    "fastdeploy-gpu-python",
)
_VARIABLES = (
    "NCCL_*",
    "CUDA_*",
    "OLLAMA_*",
    "VLLM_*",
    "SGLANG_*",
    "FD_*",
    "ENABLE_V1_KVCACHE_SCHEDULER",
)
_MOST_VARIABLES, _MOST_CHARACTERS = 200, 500
# A word, a list, an address or a path. Longer text, such as a command line, could hold any secret.
_PLAIN_VALUE = re.compile(r"(?:\w+://(?:\*\*\*@)?)?[\w.,:^=*+\[\]-]*/?|/[\w./+-]*")
_TOOLKIT_FILES = {
    "version.json": r'"cuda"\s*:\s*\{[^}]*?"version"\s*:\s*"([\d.]+)"',
    "version.txt": r"CUDA Version ([\d.]+)",
    "include/cuda.h": r"^#define CUDA_VERSION (\d+)",
}


def installed_packages() -> dict[str, str]:
    """Versions of known packages in the Python environment that rigscope runs in."""
    from importlib import metadata  # noqa: PLC0415 - saves memory in the NVML worker

    versions = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError, OSError, ValueError, KeyError, TypeError):
            if version := metadata.version(name):
                versions[name] = version
    return versions


def tuning_variables(environ: Mapping[str, str]) -> dict[str, str]:
    patterns = (*_VARIABLES, *environ.get(MORE_VARIABLES, "").replace(",", " ").split())
    names = [name for name in sorted(environ) if any(fnmatchcase(name, p) for p in patterns)]
    chosen = {valid_text(name): valid_text(environ[name]) for name in names[:_MOST_VARIABLES]}
    return {
        name: text[:_MOST_CHARACTERS] if _PLAIN_VALUE.fullmatch(text) else MASK
        for name, text in redact(chosen).items()
    }


def cuda_toolkit_version(rootfs: str, environ: Mapping[str, str]) -> str | None:
    for folder in _toolkit_folders(rootfs, environ):
        for name, pattern in _TOOLKIT_FILES.items():
            with suppress(OSError), (folder / name).open(errors="replace") as file:
                if version := first_match(pattern, file.read(1 << 16)):
                    return cuda_version(int(version)) if version.isdigit() else version
    return None


def _toolkit_folders(rootfs: str, environ: Mapping[str, str]) -> Iterator[Path]:
    yield from (Path(environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if environ.get(name))
    if compiler := shutil.which("nvcc", path=environ.get("PATH", "")):
        yield Path(compiler).resolve().parent.parent
    yield Path(rootfs, "usr/local/cuda")
