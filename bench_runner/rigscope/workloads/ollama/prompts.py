"""Prompts that no cache has seen."""

import random
from typing import Any, Protocol

from rigscope.workloads.prompts import WORDS

# A story just begun goes on for long, whatever the model.
_ENDING = "\n\nA very long story with all these words\n\nChapter 1\n\nOnce upon a time"
_ENDING_TOKENS = 20
_SHORT_ENDING, _SHORT_ENDING_TOKENS = "\n\nOnce upon a time", 7
_LEAST_WORDS = 4


class Prompts(Protocol):
    def next_request(self) -> dict[str, Any]:
        """The fields of /api/generate that carry the prompt."""

    def learn(self, counted_tokens: int) -> None:
        """Takes the server's count for the last prompt."""


class MadeUpPrompts:
    """Random words, whose number is corrected until the server counts the length wanted."""

    def __init__(self, tokens: int) -> None:
        self._tokens = tokens
        long_enough = tokens >= 2 * _ENDING_TOKENS
        self._ending = _ENDING if long_enough else _SHORT_ENDING
        self._ending_tokens = _ENDING_TOKENS if long_enough else _SHORT_ENDING_TOKENS
        self._words = tokens - self._ending_tokens
        self._first_words: list[str] = []

    def next_request(self) -> dict[str, Any]:
        # A cache matches from the start, so consecutive prompts never share their first word.
        self._first_words = self._first_words or random.sample(WORDS, len(WORDS))
        words = [self._first_words.pop(), *random.choices(WORDS, k=self._words - 1)]
        # Raw, because a template's opening would be cached and still counted.
        return {"prompt": " ".join(words) + self._ending, "raw": True}

    def learn(self, counted_tokens: int) -> None:
        tokens_per_word = counted_tokens / (self._words + self._ending_tokens)
        if 0.5 <= tokens_per_word <= 3:  # any other count is a fault, and not the vocabulary
            change = round((self._tokens - counted_tokens) / tokens_per_word)
            self._words = max(_LEAST_WORDS, self._words + change)


class OwnPrompt:
    """The user's text, through the model's template, behind a few characters that differ."""

    def __init__(self, text: str) -> None:
        self._text = text

    def next_request(self) -> dict[str, Any]:
        return {"prompt": f"[{random.randrange(100_000, 1_000_000)}] {self._text}"}

    def learn(self, counted_tokens: int) -> None:
        """Its length is the user's business."""
