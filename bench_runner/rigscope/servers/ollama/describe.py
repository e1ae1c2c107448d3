"""Describes an Ollama server and one of its models, with the same fields as a deployment."""

from typing import Any

from rigscope.servers.configs.facts import model_facts
from rigscope.servers.ollama.api import Listed, Shown
from rigscope.servers.ollama.client import Client, OllamaError
from rigscope_exporter.common.errors import did_you_mean


def find_installed(name: str, installed: list[Listed]) -> Listed | None:
    spellings = {name.lower(), f"{name.lower()}:latest"}
    return next((model for model in installed if model.name.lower() in spellings), None)


def not_installed(name: str, installed: list[Listed]) -> OllamaError:
    names = [model.name for model in installed]
    hint = did_you_mean(name, names) or did_you_mean(f"{name}:latest", names)
    return OllamaError(
        f"The model {name} is not installed.{hint} Get it with `ollama pull {name}`."
    )


def ollama_facts(version: str, model: str | None, shown: Shown, context: int = 0) -> dict[str, Any]:
    return model_facts(
        {
            "model": model,
            "architecture": shown.info("general.architecture"),
            "layers": shown.info("{architecture}.block_count"),
            "parameter_count": shown.info("general.parameter_count"),
            "quantization": shown.details.quantization_level,
            "context_length": context,
            "engine": "ollama",
            "engine_version": version,
        }
    )


def describe_model(client: Client, wanted: str | None) -> dict[str, Any]:
    """The model wanted, else the only one loaded, else the only one installed, else none."""
    loaded, installed = client.loaded(), client.installed()
    chosen = next((models[0] for models in (loaded, installed) if len(models) == 1), None)
    if wanted and not (chosen := find_installed(wanted, installed)):
        raise not_installed(wanted, installed)
    if chosen is None:
        return ollama_facts(client.version(), None, Shown())
    context = next((entry.context_length for entry in loaded if entry.name == chosen.name), 0)
    return ollama_facts(client.version(), chosen.name, client.show(chosen.name), context)
