"""Asks a running server for its engine and model.

Only selected facts are kept, because a server's full settings may include its API key.
"""

from typing import Any

import requests

from rigscope.servers.configs.facts import model_facts
from rigscope.servers.http import cause_of, redirect_text
from rigscope.servers.ollama.client import Client, OllamaError
from rigscope.servers.ollama.describe import describe_model
from rigscope.servers.routes import TIMEOUT_SECONDS, Routes, labels_of, router_query
from rigscope_exporter.common.errors import UsageError, did_you_mean

_Facts = dict[str, Any]


def ask_server(
    session: requests.Session, url: str, model: str | None
) -> tuple[_Facts | None, bool]:
    """The facts of a known engine, or None; and whether any request needed an API key."""
    server = Routes(session, url, model)
    return _detect(server), server.refused


def describe_server(session: requests.Session, url: str, model: str | None) -> _Facts:
    """`model` says which model to describe, if the server has several."""
    server = Routes(session, url, model)
    try:
        facts = _detect(server)
    except requests.RequestException as error:
        fix = "Start it, or check --from-server."
        if isinstance(error, requests.exceptions.SSLError):
            fix = "Set SSL_CERT_FILE to the file of its certificate authority, or add --insecure."
        raise UsageError(f"No server answers at {url} ({cause_of(error)}). {fix}") from None
    if facts is not None:
        return facts
    if server.refused:
        raise UsageError(f"The server at {url} needs an API key. Put it in RIGSCOPE_API_KEY.")
    if server.redirect:
        raise UsageError(
            f"Cannot describe {url}: {redirect_text(server.redirect, '--from-server')}."
        )
    raise UsageError(
        f"{url} is not a ready Ollama, vLLM, SGLang, llama-server, TensorRT-LLM or TGI server. "
        "Describe it with --config."
    )


def _detect(server: Routes) -> _Facts | None:
    # TensorRT-LLM comes before vLLM, because it also has vLLM's /version.
    detectors = (_sglang, _llama_server, _llama_router, _tensorrt_llm, _vllm, _tgi, _ollama)
    return next(filter(None, (detect(server) for detect in detectors)), None)


def _sglang(server: Routes) -> _Facts | None:
    info = server.json("/get_server_info") or server.json("/server_info")
    if "model_path" not in info:
        return None
    model = server.json("/get_model_info") or server.json("/model_info")
    more = {"model_info": model, "listed": server.first_model()}
    return model_facts(info | more | {"engine": "sglang", "engine_version": info.get("version")})


def _llama_server(server: Routes) -> _Facts | None:
    props = server.json("/props")
    return _llama_facts(props, server.first_model()) if "total_slots" in props else None


def _llama_router(server: Routes) -> _Facts | None:
    """Describes the model wanted, else the only one loaded, else the only one listed, else none."""
    if (props := server.json("/props")).get("role") != "router":
        return None
    listed = server.listed_models()
    loaded = [model for model in listed if _is_loaded(model)]
    chosen = next((models[0] for models in (loaded, listed) if len(models) == 1), {})
    if server.model and not (chosen := server.named_model()):
        hint = did_you_mean(server.model, [str(model.get("id")) for model in listed])
        raise UsageError(f"The server at {server.url} has no model {server.model}.{hint}")
    if chosen in loaded:
        props = props | server.json("/props" + router_query(str(chosen.get("id"))))
    return _llama_facts(props, chosen)


def _is_loaded(listed: dict[str, Any]) -> bool:
    match listed:
        case {"status": {"value": "loaded"}}:
            return True
    return False


def _llama_facts(props: dict[str, Any], listed: dict[str, Any]) -> _Facts:
    found = {"model": listed.get("id"), "engine": "llama-server"}
    match props, listed:
        case {"default_generation_settings": {"n_ctx": context}}, {"meta": {"n_params": count}}:
            found |= {"context_length": context, "parameter_count": count}
    return model_facts(found | {"engine_version": props.get("build_info")})


def _tensorrt_llm(server: Routes) -> _Facts | None:
    if (listed := server.first_model()).get("owned_by") != "tensorrt_llm":
        return None
    metrics = server.text("/prometheus/metrics") or server.text("/prometheus/metrics/")
    found: _Facts = {}
    for topic in ("model", "parallel", "kv_cache"):
        found |= labels_of(f"trtllm_{topic}_config_info", metrics)
    found |= {
        "served_model_name": listed.get("id"),
        "prefix_caching": found.get("enable_block_reuse"),
        "engine": "tensorrt-llm",
        "engine_version": server.json("/version").get("version"),
    }
    return model_facts(found)


def _vllm(server: Routes) -> _Facts | None:
    version = server.json("/version").get("version")
    if not version or not (listed := server.first_model()):
        return None
    # The cache's settings are labels in /metrics. /server_info needs development mode.
    cache = labels_of("vllm:cache_config_info", server.text("/metrics"))
    cache.pop("engine", None)  # this label is the engine's index, not its name
    full = server.json("/server_info?config_format=json").get("vllm_config")
    found = {"served_model_name": listed.get("id"), "max_model_len": listed.get("max_model_len")}
    return model_facts(cache | found | {"full": full, "engine": "vllm", "engine_version": version})


def _tgi(server: Routes) -> _Facts | None:
    info = server.json("/info")
    if not info.keys() >= {"model_id", "max_total_tokens", "max_best_of"}:
        return None
    found = {
        "model": info["model_id"],
        "dtype": info.get("model_dtype"),  # only older versions have it
        "context_length": info["max_total_tokens"],
    }
    return model_facts(found | {"engine": "tgi", "engine_version": info.get("version")})


def _ollama(server: Routes) -> _Facts | None:
    if "version" not in server.json("/api/version"):
        return None
    try:
        return describe_model(Client(server.url, TIMEOUT_SECONDS[1], server.session), server.model)
    except OllamaError as error:
        raise UsageError(f"Cannot describe the Ollama server at {server.url}: {error}") from None
