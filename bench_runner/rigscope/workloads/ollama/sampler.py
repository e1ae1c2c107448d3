"""The requests of one run: the cold load, the warm-up and the measured samples."""

import re
from collections import Counter
from typing import Any

import msgspec

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.servers.ollama.api import NANOSECONDS, Reply, Shown
from rigscope.servers.ollama.client import BadRequestError, Client
from rigscope.system.errors import RunFailedError
from rigscope.workloads.ollama.clocks import ClockCheck, is_too_short, untimed_seconds
from rigscope.workloads.ollama.context_length import choose_context_tokens
from rigscope.workloads.ollama.prompts import MadeUpPrompts, OwnPrompt, Prompts
from rigscope.workloads.ollama.settings import OllamaSettings
from rigscope.workloads.ollama.validity import ADVICE_BY_REASON, Expectation, figures, why_invalid

_LEAST_ATTEMPTS, _CONTROL_REQUESTS = 3, 2
_LEAST_TOKENS = 16
_NOTABLE_TEMPLATE_SHARE = 0.2
_KEEP_ALIVE = "10m"  # the model must stay loaded between requests, whatever OLLAMA_KEEP_ALIVE is


class Sampler:
    """Call `load_model`, `warm_up` and `take_samples`. Each adds its figures to the results."""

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
        self._context_tokens = choose_context_tokens(settings, shown)
        version = tuple(map(int, re.findall(r"\d+", results.params["ollama_version"])[:2]))
        is_mlx = shown.details.format == "safetensors"
        self._times_first_token = is_mlx and version >= (0, 31)
        self._prompts: Prompts = (
            OwnPrompt(settings.prompt)
            if settings.prompt
            else MadeUpPrompts(settings.prompt_tokens or 0)
        )
        self._tiny_prompts = MadeUpPrompts(_LEAST_TOKENS)
        self._steps = settings.repeats + 2
        self.clocks = ClockCheck()

    def load_model(self) -> None:
        """Asks for one token, because a request that only loads returns no timings."""
        self._context.progress(0, self._steps, "loading")
        reply = self._send(self._tiny_prompts.next_request(), 1)
        self._save_reply("load", reply)
        if reply.last.error:
            raise RunFailedError(f"The model did not load: {reply.last.error}")
        if reply.last.load_duration > 0:
            self._results.add({"load_seconds": reply.last.load_duration / NANOSECONDS})

    def warm_up(self, granted_context_tokens: int) -> Expectation:
        settings, context, results = self._settings, self._context, self._results
        # Ollama silently shortens a context that is too long for the model.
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
        """Sends control requests if the warm-up's reported timings may be wrong."""
        if is_too_short(warm_up.last.prompt_eval_duration, untimed_seconds(warm_up)):
            tiny = [self._control(self._tiny_prompts) for _ in range(_CONTROL_REQUESTS)]
            self.clocks.calibrate(tiny, [warm_up, self._unmeasured_sample()])
        if self._settings.prompt:
            counted = warm_up.last.prompt_eval_count
            template_tokens = self._control(OwnPrompt("")).last.prompt_eval_count
            if counted and template_tokens > _NOTABLE_TEMPLATE_SHARE * counted:
                plain = MadeUpPrompts(max(_LEAST_TOKENS, min(counted, self._context_tokens // 2)))
                self.clocks.uncached = [self._control(plain) for _ in range(_CONTROL_REQUESTS)]

    def _control(self, prompts: Prompts) -> Reply:
        reply = self._send(prompts.next_request(), 1)
        self._save_reply("control", reply)
        return reply

    def take_samples(self, expected: Expectation) -> None:
        settings, context, results = self._settings, self._context, self._results
        context.telemetry.begin()
        results.output_tokens = 0
        valid, error, has_uncounted_tokens = 0, "", False
        invalid: Counter[str] = Counter()
        results.add({"invalid_samples": 0})
        while valid < settings.repeats and invalid.total() < max(settings.repeats, _LEAST_ATTEMPTS):
            context.progress(2 + valid, self._steps, f"sample {valid + 1} of {settings.repeats}")
            reply = self._sample()
            reason = why_invalid(reply, expected)
            self._save_reply("sample", reply, invalid=reason)
            if reason is None:
                valid += 1
                self.clocks.samples.append(reply)
                results.add_repeat(figures(reply, times_first_token=self._times_first_token))
                continue
            invalid[reason] += 1
            results.add({"invalid_samples": invalid.total()})
            results.params["invalid_samples"] = dict(invalid)
            has_uncounted_tokens |= not reply.last.done
            if reply.last.error:
                error = f" The server said: {reply.last.error}."
                self._unmeasured_sample()  # reloads the model, in case its process died
        if has_uncounted_tokens:
            results.output_tokens = 0  # the energy per token would be too high, so it is left out
        if 2 * valid < settings.repeats:
            reason = invalid.most_common(1)[0][0]
            raise RunFailedError(
                f"Only {valid} of {valid + invalid.total()} samples were valid "
                f"({reason.replace('_', ' ')}).{error} {ADVICE_BY_REASON[reason]}"
            )

    def _unmeasured_sample(self) -> Reply:
        reply = self._sample()
        self._save_reply("warmup", reply)
        return reply

    def _sample(self) -> Reply:
        if self._settings.prompt:
            # Evicts the template from the prompt cache. Our random prefix comes only after it.
            self._send(self._tiny_prompts.next_request(), 1)
        reply = self._send(self._prompts.next_request(), self._settings.output_tokens)
        # Invalid samples count too, because their energy is counted.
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
            "options": self._settings.request_options() | {"num_predict": output_tokens},
        }
        try:
            return self._client.generate(request)
        except BadRequestError as error:  # Ollama's answer to a prompt that does not fit
            advice = "If the prompt does not fit, raise --num-ctx or shorten the prompt."
            raise RunFailedError(f"{error}. {advice}") from None

    def _save_reply(self, phase: str, reply: Reply, **more: Any) -> None:
        counts = msgspec.structs.asdict(reply.last)
        del counts["response"], counts["thinking"]
        times = {"ttft_seconds": reply.first_token_seconds, "e2e_latency_seconds": reply.seconds}
        self._context.keep_samples([{"phase": phase, **more, **times, **counts}])
