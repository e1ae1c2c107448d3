"""Rules about what the server did with the requests: cut input, invalid output, refused fields."""

from collections.abc import Iterator

from rigscope.findings.base import Observation, Rule, RuleInput
from rigscope.workloads.serving.endpoints.output_check import CUT_SHORT, FAULTS, NO_CALL

_INSTEAD = {
    "max_tokens": "The server refused max_tokens, so max_completion_tokens was sent instead.",
    "ignore_eos": "The server refused ignore_eos, so replies may be shorter than asked for.",
}


def _input_cut(run: RuleInput) -> Iterator[Observation]:
    if count := run.params.get("cut_requests"):
        message = (
            f"The server shortened the input of {count} of {run.value('requests_ok'):.0f} "
            "requests, so it did less work than was asked. Send shorter texts, or use a model with "
            "a longer context."
        )
        yield message, {"requests": count}


def _invalid_output(run: RuleInput) -> Iterator[Observation]:
    checks = run.params.get("output_checks", {})
    if faults := {name: count for name, count in checks.items() if name in FAULTS}:
        causes = ", ".join(f"{count} {FAULTS[name]}" for name, count in faults.items())
        advice = "Check the server's tool parser and its support for JSON schemas."
        if max(faults, key=faults.__getitem__) == CUT_SHORT:
            advice = "Raise --output-tokens."
        message = (
            f"{sum(faults.values())} of {sum(checks.values())} replies had no usable tool call or "
            f"JSON, so they are not goodput: {causes}. {advice}"
        )
        yield message, faults


def _no_calls(run: RuleInput) -> Iterator[Observation]:
    if list(checks := run.params.get("output_checks", ())) == [NO_CALL]:
        message = (
            "The model called no tool, so no call could be checked. Send prompts that need a "
            'tool, or set "tool_choice": "required".'
        )
        yield message, {"replies": checks[NO_CALL]}


def _refused_fields(run: RuleInput) -> Iterator[Observation]:
    if names := run.params.get("refused_fields"):
        yield " ".join(_INSTEAD[name] for name in names), {"fields": ", ".join(names)}


def _has_checks(run: RuleInput) -> bool:
    return "output_checks" in run.params


# fmt: off
RULES = (
    Rule("input_cut", "warning",
         "The server counted fewer tokens than the texts to embed or rank had words, or a text "
         "reached the length at which Ollama shortens it",
         _input_cut, lambda run: run.metrics.keys() >= {"inputs_per_second", "request_tokens"},
         per_node=False),
    Rule("output_invalid", "warning",
         "A tool call or a JSON reply was cut short, did not parse, or did not match its schema",
         _invalid_output, _has_checks, per_node=False),
    Rule("tools_unused", "info", "The requests offered tools, but no reply called one",
         _no_calls, _has_checks, per_node=False),
    Rule("fields_refused", "info",
         "The server refused `max_tokens` or `ignore_eos`, so the requests were sent without it",
         _refused_fields, lambda run: "reply_tokens" in run.metrics, per_node=False),
)
# fmt: on
