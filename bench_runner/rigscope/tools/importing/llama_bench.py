"""The tests of `llama-bench -o json` or `-o jsonl`."""

from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any

from rigscope.stats.repeats import summarise
from rigscope.system.dates import parse_moment
from rigscope.tools.importing.result import Json, Result, epoch, figures, label, number, text
from rigscope_exporter.records.record import Stat

# Every other field is a setting, which one file may sweep, so it must keep the tests apart.
_NO_SETTINGS = ("build_", "model_", "avg_", "stddev_", "samples_", "test_", "cpu_info", "gpu_info")
_LOAD = {"prompt": "n_prompt", "output": "n_gen", "depth": "n_depth"}
# Settings at these values are not named, and neither are those that are off.
_USUAL = {
    "n_batch": 2048,
    "n_ubatch": 512,
    "cpu_mask": "0x0",
    "poll": 50,
    "type_k": "f16",
    "type_v": "f16",
    "n_gpu_layers": 99,
    "split_mode": "layer",
    "devices": "auto",
    "tensor_split": "0.00",
    "tensor_buft_overrides": "none",
    "defrag_thold": -1,
    "use_mmap": True,
}


def read(item: Json) -> list[Result]:
    if not number(item.get("avg_ts")):
        return []
    load = {ours: number(item.get(theirs)) for ours, theirs in _LOAD.items()}
    seconds = _repeats(item, "ns", 1e-9)
    if load["prompt"] and load["output"]:  # its speed mixes the two kinds of token
        metrics = {"e2e_latency_seconds": seconds} if seconds else {}
    else:
        metric = "output_tokens_per_second" if load["output"] else "prompt_tokens_per_second"
        metrics = {metric: speed} if (speed := _repeats(item, "ts", 1)) else {}
    duration = seconds and seconds.value * (seconds.n or 1)
    gpus = [{"model": model.strip()} for model in (text(item.get("gpu_info")) or "").split(",")]
    gpus = [gpu for gpu in gpus if gpu["model"]]
    # The path may name a user, and Windows' class knows both separators.
    model = PureWindowsPath(str(item.get("model_filename") or "")).stem or item.get("model_type")
    return [
        Result(
            "llama-bench",
            text(model),
            label(load),
            metrics | figures({"duration_seconds": duration}),
            (start := _started_at(item)) and start + (duration or 0),
            {
                "source_version": text(item.get("build_commit")),
                "size_bytes": number(item.get("model_size")),
                "parameter_count": number(item.get("model_n_params")),
                "threads": number(item.get("n_threads")),
            },
            kind="llama-bench",
            variant=label(_settings(item)) or None,
            inventory={"cpu": {"brand": text(item.get("cpu_info"))}, "gpus": gpus},
        )
    ]


def _repeats(item: Json, unit: str, scale: float) -> Stat | None:
    samples = item.get(f"samples_{unit}")
    values = [number(sample) for sample in samples] if isinstance(samples, list) else []
    if values and all(values):
        return summarise([value * scale for value in values if value])
    mean = number(item.get(f"avg_{unit}"))
    return Stat(mean * scale) if mean else None


def _settings(item: Json) -> dict[str, str | None]:
    values = {
        name: _plain(value)
        for name, value in item.items()
        if not name.startswith(_NO_SETTINGS) and name not in _LOAD.values()
    }
    return {
        name.removeprefix("n_"): value
        for name, value in values.items()
        if value != _plain(_USUAL.get(name, 0))
    }


def _plain(value: Any) -> str | None:
    """One spelling for 1, 1.0, "1" and true."""
    with suppress(ValueError, TypeError, OverflowError):
        return f"{float(value):.10g}"
    return (name := text(value)) and name.lower()


def _started_at(item: Json) -> float | None:
    with suppress(ValueError):
        return epoch(parse_moment(str(item.get("test_time"))).timestamp())
    return None
