"""Measures one model on one case: a cold load, a warm-up, then the repeats."""

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.servers.capacity import process_capacity
from rigscope.servers.locality import remote_host
from rigscope.servers.ollama.api import Listed, Shown
from rigscope.servers.ollama.client import Client
from rigscope.servers.ollama.describe import not_installed, ollama_facts
from rigscope.speed.ollama import model_facts_of
from rigscope.workloads.ollama.loading import ModelLoader
from rigscope.workloads.ollama.memory import MemoryWatch, Peaks
from rigscope.workloads.ollama.sampler import Sampler
from rigscope.workloads.ollama.settings import OllamaSettings


def measure(settings: OllamaSettings, context: RunContext) -> Results:
    model, url = settings.model or "", settings.url or ""
    with context.measuring() as results, Client(url, settings.timeout) as client:
        results.params["ollama_version"] = version = client.version()
        shown = _describe(client, model, results)
        sampler = Sampler(client, settings, shown, context, results)
        loader = ModelLoader(client, model, shown.weights)
        with loader.cold_start(), MemoryWatch(local=not remote_host(url)) as memory:
            loaded = None
            try:
                sampler.load_model()
                pids = [server.pid for server in memory.loaded()]
                if pids:
                    context.telemetry.follow(pids)
                loaded = loader.find_loaded()
                context_tokens = loaded.context_length if loaded else 0
                results.params["server"] = ollama_facts(version, model, shown, context_tokens)
                results.params["server"] |= process_capacity(pids, "ollama")
                if threads := settings.threads(shown):
                    results.params["server"]["threads"] = threads
                expected = sampler.warm_up(context_tokens)
                memory.warmed_up()
                sampler.take_samples(expected)
            finally:
                context.telemetry.end()
                sampler.clocks.correct(results)
                _record_memory(results, memory.peaks(), loaded)
    return results


def _describe(client: Client, model: str, results: Results) -> Shown:
    installed = client.installed()
    listed = next((entry for entry in installed if entry.name == model), None)
    if listed is None:
        raise not_installed(model, installed)
    shown = client.show(model)
    results.params |= model_facts_of(listed, shown)
    return shown


def _record_memory(results: Results, peaks: Peaks, loaded: Listed | None) -> None:
    loaded = loaded or Listed("")
    if loaded.size > 0:
        results.add({"model_on_gpu_ratio": min(1.0, loaded.size_vram / loaded.size)})
        results.gpus.reports_cpu = not loaded.size_vram
    for metric, measured, reported in (
        ("peak_ram_bytes", peaks.ram_bytes, loaded.size - loaded.size_vram),
        ("peak_model_ram_bytes", peaks.model_ram_bytes, loaded.size - loaded.size_vram),
        ("peak_vram_bytes", None, loaded.size_vram),  # telemetry replaces this where it can
    ):
        if measured or reported > 0:
            results.add({metric: measured or reported}, "processes" if measured else "api")
