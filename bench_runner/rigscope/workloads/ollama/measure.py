"""Measures one model on one case: a cold load, a warm-up, then the repeats."""

import re
from collections import Counter
from typing import Any

import msgspec

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.servers.locality import remote_host
from rigscope.system.errors import RunFailedError
from rigscope.workloads.ollama.anatomy import model_facts_of
from rigscope.workloads.ollama.api import NANOSECONDS, Listed, Reply, Shown
from rigscope.workloads.ollama.client import BadRequestError, Client
from rigscope.workloads.ollama.clocks import ClockCheck, is_too_short, untimed_seconds
from rigscope.workloads.ollama.describe import not_installed, ollama_facts
from rigscope.workloads.ollama.memory import MemoryWatch, Peaks
from rigscope.workloads.ollama.prompts import MadeUpPrompts, OwnPrompt, Prompts
from rigscope.workloads.ollama.residency import Residency
from rigscope.workloads.ollama.settings import OllamaSettings
from rigscope.workloads.ollama.validity import CURES, Expectation, figures, why_invalid

# Ollama's own default grows with the VRAM, which would make memory differ between machines.
_BASE_CONTEXT_TOKENS = 4096
_SPARE_ATTEMPTS, _CONTROLS = 3, 2
_LEAST_TOKENS = 16
_NOTABLE_TEMPLATE_SHARE = 0.2
_KEEP_ALIVE = "10m"  # whatever OLLAMA_KEEP_ALIVE says, it must stay loaded between requests


def measure(settings: OllamaSettings, context: RunContext) -> Results:
    with context.measuring() as results:
        _measure(settings, context, results)
    return results


def _measure(settings: OllamaSettings, context: RunContext, results: Results) -> None:
    model, url = settings.model or "", settings.url or ""
    with Client(url, settings.timeout) as client:
        shown = _describe(client, model, results)
        trial = _Trial(client, settings, shown, context, results)
        residency = Residency(client, model, shown.weights)
        with residency.cold(), MemoryWatch(local=not remote_host(url)) as watch:
            loaded = None
            try:
                trial.load()
                for server in watch.loaded():
                    context.telemetry.follow([server.pid])
                loaded = residency.find()
                context_tokens = loaded.context_length if loaded else 0
                version = results.params["ollama_version"]
                results.params["server"] = ollama_facts(version, model, shown, context_tokens)
                expected = trial.warm_up(context_tokens)
                watch.warmed_up()
                trial.repeat(expected)
            finally:
                context.telemetry.end()
                trial.clocks.correct(results)
                _record_memory(results, watch.peaks(), loaded)


def _describe(client: Client, model: str, results: Results) -> Shown:
    results.params["ollama_version"] = client.version()
    installed = client.installed()
    listed = next((entry for entry in installed if entry.name == model), None)
    if listed is None:
        raise not_installed(model, installed)
    shown = client.show(model)
    results.params |= model_facts_of(listed, shown)
    return shown


def _context_tokens(settings: OllamaSettings, shown: Shown) -> int:
    needed = (settings.prompt_tokens or 0) + settings.output_tokens
    longest = shown.info("{architecture}.context_length")
    if isinstance(longest, int) and needed > longest:
        raise RunFailedError(f"The case needs {needed} tokens; this model holds only {longest}.")
    if settings.num_ctx:
        if needed > settings.num_ctx:
            raise RunFailedError(f"The case needs {needed} tokens of context. Raise --num-ctx.")
        return settings.num_ctx
    # Room for a miscounted warm-up, or for a template. Three bytes a token is a cautious guess.
    needed += 64 + len((settings.prompt or "").encode()) // 3
    context = _BASE_CONTEXT_TOKENS
    while context < needed:
        context *= 2
    return context


class _Trial:
    """The requests of one run."""

    def __init__(
        self,
        client: Client,
        settings: OllamaSettings,
        shown: Shown,
        context: RunContext,
        results: Results,
    ) -> None:
        self._client, self._settings = client, settings
        self._context, self._results = context, results
        self._context_tokens = _context_tokens(settings, shown)
        version = tuple(map(int, re.findall(r"\d+", results.params["ollama_version"])[:2]))
        is_mlx = shown.details.format == "safetensors"
        self._times_first_token = is_mlx and version >= (0, 31)
        self._prompts: Prompts = (
            OwnPrompt(settings.prompt)
            if settings.prompt
            else MadeUpPrompts(settings.prompt_tokens or 0)
        )
        self._scraps = MadeUpPrompts(_LEAST_TOKENS)
        self._steps = settings.repeats + 2
        self.clocks = ClockCheck()

    def load(self) -> None:
        """With one token to generate, because a request that only loads returns no timings."""
        self._context.progress(0, self._steps, "loading")
        reply = self._send(self._scraps.next_request(), 1)
        self._keep("load", reply)
        if reply.last.error:
            raise RunFailedError(f"It did not load: {reply.last.error}")
        if reply.last.load_duration > 0:
            self._results.add({"load_seconds": reply.last.load_duration / NANOSECONDS})

    def warm_up(self, granted_context_tokens: int) -> Expectation:
        settings, context, results = self._settings, self._context, self._results
        # Ollama shortens a context that the model cannot have, without a word.
        results.params["num_ctx"] = context_tokens = granted_context_tokens or self._context_tokens
        context.progress(1, self._steps, "warming up")
        reply = self._unmeasured_sample()
        self._check_clocks(reply)
        warm_load_seconds = reply.last.load_duration / NANOSECONDS
        reload_seconds = max(3 * warm_load_seconds, (results.value("load_seconds") or 0) / 2, 0.25)
        return Expectation(
            settings.prompt_tokens,
            settings.output_tokens,
            context_tokens,
            reload_seconds,
            self.clocks.untimed_prompt_seconds,
        )

    def _check_clocks(self, warm_up: Reply) -> None:
        """Sends requests to compare with, where the warm-up gives cause for doubt."""
        if is_too_short(warm_up.last.prompt_eval_duration, untimed_seconds(warm_up)):
            tiny = [self._control(self._scraps) for _ in range(_CONTROLS)]
            self.clocks.calibrate(tiny, [warm_up, self._unmeasured_sample()])
        if self._settings.prompt:
            counted = warm_up.last.prompt_eval_count
            template_tokens = self._control(OwnPrompt("")).last.prompt_eval_count
            if counted and template_tokens > _NOTABLE_TEMPLATE_SHARE * counted:
                plain = MadeUpPrompts(max(_LEAST_TOKENS, min(counted, self._context_tokens // 2)))
                self.clocks.uncached = [self._control(plain) for _ in range(_CONTROLS)]

    def _control(self, prompts: Prompts) -> Reply:
        reply = self._send(prompts.next_request(), 1)
        self._keep("control", reply)
        return reply

    def repeat(self, expected: Expectation) -> None:
        settings, context, results = self._settings, self._context, self._results
        context.telemetry.begin()
        results.output_tokens = 0
        valid, error, uncounted = 0, "", False
        invalid: Counter[str] = Counter()
        results.add({"invalid_samples": 0})
        while valid < settings.repeats and invalid.total() < max(settings.repeats, _SPARE_ATTEMPTS):
            context.progress(2 + valid, self._steps, f"sample {valid + 1} of {settings.repeats}")
            reply = self._sample()
            reason = why_invalid(reply, expected)
            self._keep("sample", reply, invalid=reason)
            if reason is None:
                valid += 1
                self.clocks.samples.append(reply)
                results.add_repeat(figures(reply, times_first_token=self._times_first_token))
                continue
            invalid[reason] += 1
            results.add({"invalid_samples": invalid.total()})
            results.params["invalid_samples"] = dict(invalid)
            uncounted |= not reply.last.done
            if reply.last.error:
                error = f" The server said: {reply.last.error}."
                self._unmeasured_sample()  # its process may have died, and need loading again
        if uncounted:
            results.output_tokens = 0  # so there is no energy per token
        if 2 * valid < settings.repeats:
            reason = invalid.most_common(1)[0][0]
            raise RunFailedError(
                f"Only {valid} of {valid + invalid.total()} samples were valid "
                f"({reason.replace('_', ' ')}).{error} {CURES[reason]}"
            )

    def _unmeasured_sample(self) -> Reply:
        reply = self._sample()
        self._keep("warmup", reply)
        return reply

    def _sample(self) -> Reply:
        if self._settings.prompt:
            # Pushes the template's opening out of the cache, where no prefix of ours can reach it.
            self._send(self._scraps.next_request(), 1)
        reply = self._send(self._prompts.next_request(), self._settings.output_tokens)
        # Invalid samples count too, since their energy does.
        self._results.output_tokens += reply.last.eval_count
        self._prompts.learn(reply.last.prompt_eval_count)
        return reply

    def _send(self, prompt: dict[str, Any], output_tokens: int) -> Reply:
        request = {
            "model": self._settings.model,
            **prompt,
            "keep_alive": _KEEP_ALIVE,
            # Otherwise Ollama drops what does not fit, and reports success.
            "truncate": False,
            "shift": False,
            "options": {"num_predict": output_tokens, "num_ctx": self._context_tokens},
        }
        try:
            return self._client.generate(request)
        except BadRequestError as error:  # which is how it refuses a prompt that does not fit
            advice = "If the prompt does not fit, raise --num-ctx or shorten the prompt."
            raise RunFailedError(f"{error}. {advice}") from None

    def _keep(self, phase: str, reply: Reply, **more: Any) -> None:
        counts = msgspec.structs.asdict(reply.last)
        del counts["response"], counts["thinking"]
        times = {"ttft_seconds": reply.first_token_seconds, "e2e_latency_seconds": reply.seconds}
        self._context.keep_samples([{"phase": phase, **more, **times, **counts}])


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
