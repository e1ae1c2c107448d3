"""Prompts for Ollama that are not in its cache."""

import random
from typing import Any, Protocol

import numpy as np

from rigscope.workloads.prompts import WORDS, PromptLength, random_words

# Every model writes a long reply when the prompt ends with the start of a story.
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
    """Random words. Their number is corrected until the server counts the wanted length."""

    def __init__(self, tokens: int) -> None:
        self._tokens = tokens
        is_long = tokens >= 2 * _ENDING_TOKENS
        self._ending = _ENDING if is_long else _SHORT_ENDING
        self._ending_tokens = _ENDING_TOKENS if is_long else _SHORT_ENDING_TOKENS
        self._length = PromptLength(has_template=False)
        self._random = np.random.default_rng()
        self._first_words: list[str] = []

    def next_request(self) -> dict[str, Any]:
        # A cache matches from the start, so consecutive prompts never share their first word.
        self._first_words = self._first_words or random.sample(WORDS, len(WORDS))
        rest = random_words(self._random, self._word_count() - 1).decode()
        # The prompt is raw, because the start of a template would be cached and still counted.
        return {"prompt": self._first_words.pop() + rest + self._ending, "raw": True}

    def learn(self, counted_tokens: int) -> None:
        self._length.learn(self._word_count() + self._ending_tokens, counted_tokens)

    def _word_count(self) -> int:
        return max(_LEAST_WORDS, self._length.words_for(self._tokens) - self._ending_tokens)


class OwnPrompt:
    """The user's text in the model's template. A random number before it prevents cache hits."""

    def __init__(self, text: str) -> None:
        self._text = text

    def next_request(self) -> dict[str, Any]:
        return {"prompt": f"[{random.randrange(100_000, 1_000_000)}] {self._text}"}

    def learn(self, counted_tokens: int) -> None:
        """The user's text keeps its length."""
