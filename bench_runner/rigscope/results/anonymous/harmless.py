"""The lists of what may appear in a record that is shared. Everything else is left out."""

import re

# fmt: off
# A label that is made of these words and numbers, such as tp8-fp8 or cuda:0, says nothing private.
_WORDS = frozenset((
    "tp", "pp", "dp", "ep", "p", "d", "x", "b", "k", "m", "s", "l", "ms", "q", "iq", "xs", "f",
    "fp", "bf", "tf", "int", "mxfp", "nvfp", "awq", "gptq", "gguf", "eager", "compile", "compiled",
    "cpu", "gpu", "cuda", "mps", "rocm", "xpu", "small", "medium", "large", "true", "false",
    "old", "new", "base", "before", "after", "dqn", "ppo", "tft", "mamba", "python", "torchrun",
    "prefill", "decode", "vllm", "sglang", "ollama", "llama", "cpp", "imported", "unverified",
    "chat", "completions", "poisson", "constant", "gamma", "uniform", "trace", "inf", "random",
    "ids", "sharegpt", "ttft", "tpot", "itl", "e", "el", "latency", "guidellm", "aiperf", "bench",
))
# Settings whose value is the name or version of a product.
NAMING_SETTINGS = frozenset((
    "quantization", "architecture", "engine", "engine_version", "dtype", "model_size",
    "ollama_version", "rigscope_version", "torch", "cuda", "numpy", "gpu", "device", "precision",
    "size", "models", "endpoint", "arrival", "tokens_counted_by", "samples_are",
))
INVENTORY_FIELDS = frozenset((
    "cloud", "instance_type", "virtual_machine", "container", "kubernetes", "slurm", "platform",
    "os", "architecture", "apple_silicon", "memory_bytes", "limits", "numa", "node", "cpus",
    "cpu", "brand", "vendor", "family", "model", "stepping", "physical_cores", "logical_cores",
    "vector_extensions", "governor", "max_clock_hertz", "clock_hertz",
    "gpu_count", "gpus", "index", "driver", "memory_bandwidth_bytes_per_second", "unified_memory",
    "cuda_driver_version", "cuda_toolkit_version",
    "hcas", "device", "port", "firmware", "link_layer", "rate_bytes_per_second", "active",
))
# Values of variables such as NCCL_DEBUG, NCCL_ALGO and VLLM_ATTENTION_BACKEND.
_TUNING_WORDS = frozenset((
    "true", "false", "on", "off", "auto", "version", "warn", "info", "debug", "trace", "ring",
    "tree", "nvls", "ll", "ll128", "simple", "loc", "nvl", "pix", "pxb", "phb", "sys", "lazy",
    "eager", "pci_bus_id", "fastest_first", "flash_attn", "flashinfer", "xformers", "triton_attn",
    "f16", "q8_0", "q4_0", "spawn", "fork",
))
_CAUSES = (
    "out of memory", "timed out", "connection refused", "connection reset", "context length",
    "did not load", "not found", "interrupted", "gpu is lost",
)
# fmt: on
_ADDRESS = re.compile(r"\d+[.:_-]\d+[.:_-]\d+[.:_-]\d+|[0-9a-f]{8}", re.IGNORECASE)
_STATUS = re.compile(r"\bHTTP [45]\d\d\b")
_NUMBER_OR_ADAPTER = re.compile(r"\d{1,32}|[=^]{0,2}mlx\d(?:_\d{1,3})?(?::\d)?")
_NO_DETAILS = "details left out"


def is_plain_label(text: str) -> bool:
    return bool(
        re.fullmatch(r"[\w .:,+<=>-]*", text, re.ASCII)
        and not _ADDRESS.search(text)
        and _WORDS.issuperset(re.findall(r"[a-z]+", text.lower()))
    )


def is_product_name(text: str) -> bool:
    """Such as NVIDIA H100 80GB HBM3, Debian GNU/Linux 12 or 2.13.0+cpu."""
    return bool(
        re.fullmatch(r"(?:[\w .,+()\[\]®™-]|:(?=\d\b)| @ |(?<=GNU)/){1,120}", text)
        and not re.search(r"\d+\.\d+\.\d+\.\d+|[0-9a-fA-F]{8}-", text)
    )


def is_tuning_value(text: str) -> bool:
    """Such as 0,1 or INFO or mlx5_0:1,mlx5_1:1."""
    parts = text.lower().split(",")
    return all(part in _TUNING_WORDS or _NUMBER_OR_ADAPTER.fullmatch(part) for part in parts)


def cause_of(error: object) -> str | None:
    """An error may quote a prompt or a path, so only known phrases are passed on."""
    if not error:
        return None
    known = [cause for cause in _CAUSES if cause in str(error).lower()]
    return ", ".join([*_STATUS.findall(str(error))[:1], *known, _NO_DETAILS])
