"""The parts of Ollama's replies that a benchmark needs. Ollama leaves out fields that are zero."""

import re
from datetime import datetime
from typing import Any

import msgspec

NANOSECONDS = 1e9


class Details(msgspec.Struct):
    quantization_level: str = ""
    format: str = ""


class Listed(msgspec.Struct):
    """An entry of /api/tags or /api/ps."""

    name: str
    digest: str = ""
    size: int = 0
    size_vram: int = 0
    context_length: int = 0
    expires_at: datetime | None = None
    remote_host: str = ""


class Listing(msgspec.Struct):
    models: list[Listed] | None


class Version(msgspec.Struct):
    version: str


class Tensor(msgspec.Struct):
    name: str = ""
    shape: list[int] = []
    type: str = ""


class Shown(msgspec.Struct):
    """The reply of /api/show."""

    capabilities: list[str] | None = None  # absent before Ollama 0.6.4
    details: Details = msgspec.field(default_factory=Details)
    model_info: dict[str, Any] | None = None
    modelfile: str = ""
    tensors: list[Tensor] | None = None

    def info(self, name: str) -> Any:
        found = self.model_info or {}
        return found.get(name.format(architecture=found.get("general.architecture")))

    @property
    def can_generate(self) -> bool:
        if self.capabilities is None:
            return self.info("{architecture}.pooling_type") is None
        return "completion" in self.capabilities

    @property
    def context_setting(self) -> int | None:
        """The `num_ctx` that the model's Modelfile sets."""
        found = re.search(r"^PARAMETER num_ctx (\d{1,9})$", self.modelfile, re.MULTILINE)
        return int(found[1]) if found else None

    @property
    def weights(self) -> str | None:
        """Names the weights' file. Tags that share it share one loaded copy."""
        return next(
            (line for line in self.modelfile.splitlines() if line.startswith("FROM ")), None
        )


class Chunk(msgspec.Struct):
    """A line of /api/generate. The last has `done`, the counts and durations in nanoseconds."""

    response: str = ""
    thinking: str = ""
    error: str = ""
    done: bool = False
    done_reason: str = ""
    total_duration: int = 0
    load_duration: int = 0
    prompt_eval_count: int = 0
    prompt_eval_duration: int = 0
    eval_count: int = 0
    eval_duration: int = 0


class Reply(msgspec.Struct):
    """A whole streamed reply, with the client's own times."""

    last: Chunk
    first_token_seconds: float | None
    seconds: float
