"""Checks the durations that Ollama reports against the client's own clock."""

from collections.abc import Sequence

from rigscope.run.results import Results
from rigscope.servers.ollama.api import NANOSECONDS, Reply

_CLIENT_CLOCK = "client_clock"
_PROMPT, _OUTPUT = "prompt_tokens_per_second", "output_tokens_per_second"
# Tokenising, sampling and the network take a little time that no duration includes.
_TOLERANCE_SHARE, _TOLERANCE_SECONDS = 0.25, 0.03


def untimed_seconds(reply: Reply) -> float:
    """What the client waited for the first token, beyond the reported load and prompt."""
    last = reply.last
    if not last.done:
        return 0.0
    # Count back from the end, because a parser or a proxy may buffer the first tokens.
    output_seconds = max(_streaming_seconds(reply), last.eval_duration / NANOSECONDS)
    reported_seconds = (last.load_duration + last.prompt_eval_duration) / NANOSECONDS
    return max(0.0, reply.seconds - output_seconds - reported_seconds)


def is_too_short(reported_nanoseconds: int, missing_seconds: float) -> bool:
    return missing_seconds > max(
        _TOLERANCE_SECONDS, _TOLERANCE_SHARE * reported_nanoseconds / NANOSECONDS
    )


class ClockCheck:
    """Chooses the server's or the client's clock once per run, so that a mean never mixes both."""

    def __init__(self) -> None:
        self.samples: list[Reply] = []  # the valid ones
        self.uncached: list[Reply] = []  # as long as the user's prompt, but with no template
        self.untimed_prompt_seconds = 0.0
        self._overhead_seconds = 0.0

    def calibrate(self, tiny: Sequence[Reply], full: Sequence[Reply]) -> None:
        """A queue or a network delays a tiny prompt too. Any further delay is work on the prompt.

        Some versions of Ollama time only the prompt's last batch.
        """
        self._overhead_seconds = min(map(untimed_seconds, tiny))
        if all(map(self._hides_prompt_work, full)):
            self.untimed_prompt_seconds = min(map(self._missing_seconds, full))

    def correct(self, results: Results) -> None:
        if self.samples:
            self._correct_prompt(results)
            self._correct_output(results)

    def _correct_prompt(self, results: Results) -> None:
        if self.untimed_prompt_seconds:
            results.repeats[_PROMPT] = [
                reply.last.prompt_eval_count
                / (reply.last.prompt_eval_duration / NANOSECONDS + self._missing_seconds(reply))
                for reply in self.samples
            ]
            results.sources[_PROMPT] = _CLIENT_CLOCK
            results.repeats.pop("server_wait_seconds", None)  # that time was spent on the prompt
        elif 2 * sum(map(self._hides_prompt_work, self.samples)) > len(self.samples):
            results.withhold(
                _PROMPT,
                "The first token took much longer than the server's time for the prompt. "
                "Stop Ollama's other clients.",
            )
        elif self._was_cached():
            results.withhold(
                _PROMPT,
                "The server had the template cached, and still counted it. "
                "Use a longer --prompt, or none.",
            )

    def _correct_output(self, results: Results) -> None:
        contradicted = sum(
            is_too_short(last.eval_duration, seconds - last.eval_duration / NANOSECONDS)
            for last, seconds in ((r.last, _streaming_seconds(r)) for r in self.samples)
        )
        if 2 * contradicted > len(self.samples):
            # A reply that reached the client all at once cannot be timed by the client.
            results.repeats[_OUTPUT] = [
                (reply.last.eval_count - 1) / seconds
                for reply in self.samples
                if (seconds := _streaming_seconds(reply)) > reply.last.eval_duration / NANOSECONDS
            ]
            results.sources[_OUTPUT] = _CLIENT_CLOCK

    def _missing_seconds(self, reply: Reply) -> float:
        return max(0.0, untimed_seconds(reply) - self._overhead_seconds)

    def _hides_prompt_work(self, reply: Reply) -> bool:
        return is_too_short(reply.last.prompt_eval_duration, self._missing_seconds(reply))

    def _was_cached(self) -> bool:
        speeds = [_prompt_speed(r) for r in self.uncached if r.last.prompt_eval_duration > 0]
        slowest = min(map(_prompt_speed, self.samples))  # so that noise is not taken for a cache
        return bool(speeds) and slowest > (1 + _TOLERANCE_SHARE) * max(speeds)


def _prompt_speed(reply: Reply) -> float:
    return reply.last.prompt_eval_count * NANOSECONDS / reply.last.prompt_eval_duration


def _streaming_seconds(reply: Reply) -> float:
    return 0.0 if reply.first_token_seconds is None else reply.seconds - reply.first_token_seconds
