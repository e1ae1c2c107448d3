"""Builds the request for each turn of a session, from generated prompts or from a data set."""

import functools
from collections.abc import Sequence

import msgspec
import numpy as np

from rigscope.workloads.prompts import PromptLength, random_words
from rigscope.workloads.serving.endpoints.base import Prompt, Request
from rigscope.workloads.serving.endpoints.writer import RequestWriter
from rigscope.workloads.serving.inputs.marks import marked_turn, new_mark
from rigscope.workloads.serving.inputs.turns import Turn
from rigscope.workloads.serving.load.sessions import PlannedSession
from rigscope.workloads.serving.settings import DEFAULT_OUTPUT_TOKENS, ServingSettings
from rigscope.workloads.serving.values import TokenRange

# Some servers ignore `ignore_eos`, so the prompt asks for a long reply.
_ENDING, _ENDING_TOKENS = b" Write a very long story with all these words", 9
_LEAST_WORDS = 8  # enough to make every prompt different
_MOST_KEPT_BLOCKS = 512
# Each has its own random numbers. load/sessions.py has the keys before these.
_PREFIX_KEY, _BLOCK_KEY, _SESSION_KEY, _IMAGES_KEY, _MARK_KEY = 3, 4, 5, 6, 7


class PromptSource:
    """Makes each turn's own prompt, without the history."""

    def __init__(self, settings: ServingSettings, seed: int, length: PromptLength) -> None:
        self._settings, self._seed, self._length = settings, seed, length
        self._prefix_words = settings.shared_prefix_tokens or 0
        self._prefix = random_words(np.random.default_rng([seed, _PREFIX_KEY]), self._prefix_words)
        self._block = functools.lru_cache(_MOST_KEPT_BLOCKS)(self._make_block)
        self._mark = new_mark(np.random.default_rng([seed, _MARK_KEY]))

    def prompt(self, turn: Turn, random: np.random.Generator, *, has_history: bool) -> Prompt:
        settings, prompt_tokens = self._settings, None
        if settings.marks_prompts and not has_history:
            turn = marked_turn(turn, self._mark)
        output_tokens = None if settings.output_tokens else turn.output_tokens
        lengths = settings.output_tokens or DEFAULT_OUTPUT_TOKENS
        output_tokens = output_tokens or _draw(lengths, random)
        if turn.messages or turn.text is not None:
            content = msgspec.json.encode(turn.messages or turn.text)
        else:
            prompt_tokens = turn.prompt_tokens or _draw(settings.generated_tokens, random)
            text = self._generate(prompt_tokens, turn, random, has_history=has_history)
            content = b'"%b"' % text.lstrip()
        model = settings.model_of(turn)
        return Prompt(
            content,
            output_tokens,
            # The model may end its reply to a user's own prompt, unless a length was asked for.
            forces_length=bool(prompt_tokens or settings.output_tokens),
            inputs=tuple(map(msgspec.json.encode, turn.documents or turn.inputs)),
            prompt_tokens=None if has_history else prompt_tokens,
            extra_fields={**turn.extra_fields, "model": model} if model else turn.extra_fields,
        )

    def _generate(
        self, tokens: int, turn: Turn, random: np.random.Generator, *, has_history: bool
    ) -> bytes:
        if has_history:  # the template and the shared prefix are in the history already
            text, words = b"", max(1, self._length.words_to_add(tokens))
        else:
            text, words = self._prefix, self._length.words_for(tokens) - self._prefix_words
            words = max(words, min(tokens - self._prefix_words, _LEAST_WORDS))
        blocks = []
        for block_id in turn.block_ids:
            count = min(words, turn.block_tokens)
            blocks.append(self._block(block_id, count))
            words -= count
        text += b"".join(blocks)
        if words < _ENDING_TOKENS + _LEAST_WORDS:
            return text + random_words(random, words)
        return text + random_words(random, words - _ENDING_TOKENS) + _ENDING

    def _make_block(self, block_id: int, words: int) -> bytes:
        return random_words(np.random.default_rng([self._seed, _BLOCK_KEY, block_id]), words)


class RequestSource:
    """What the sessions of one process share."""

    def __init__(
        self,
        settings: ServingSettings,
        seed: int,
        length: PromptLength,
        stream_key: Sequence[int],
    ) -> None:
        """`stream_key` is whether this is the warm-up, and the number of the process."""
        self.settings, self.prompts = settings, PromptSource(settings, seed, length)
        self.writer = RequestWriter(
            settings, np.random.default_rng([seed, _IMAGES_KEY, *stream_key])
        )
        self._session_seed = [seed, _SESSION_KEY, stream_key[0]]

    def start(self, plan: PlannedSession) -> "Conversation":
        return Conversation(self, plan, np.random.default_rng([*self._session_seed, plan.number]))


class Conversation:
    """A session that is being sent. `request` is the request of its current turn."""

    def __init__(
        self, source: RequestSource, plan: PlannedSession, random: np.random.Generator
    ) -> None:
        self.plan, self._source, self._random = plan, source, random
        self.place = 0  # of the current turn
        self.counted_tokens = 0  # by the server, in the prompt of the last turn that was recorded
        self._history: list[bytes] = []  # each is one or more messages, as JSON
        self.request = self._build()

    @property
    def turn(self) -> Turn:
        return self.plan.turns[self.place]

    @property
    def turns_left(self) -> int:
        return len(self.plan.turns) - self.place - 1

    def advance(self, reply: bytes | None) -> None:
        """Goes to the next turn. `reply` is the server's message, if the request asked for it."""
        self.place += 1
        if not self.turn.carries_history:
            self._history.clear()
        elif reply and not self.turn.replaces_reply:
            self._history.append(reply)
        self.request = self._build()

    def due_seconds(self, replied_seconds: float) -> float:
        """When the current turn is due, if the turn before it ended at `replied_seconds`."""
        settings, speed = self._source.settings, self._source.settings.trace_speed or 1
        wait = (self.turn.delay_seconds or 0) / speed
        if think := settings.think_time:
            wait = float(self._random.uniform(think.least, think.most))
        return max(replied_seconds + wait, (self.turn.at_seconds or 0) / speed)

    def _build(self) -> Request:
        writer, history = self._source.writer, self._history
        own = functools.partial(
            self._source.prompts.prompt, random=self._random, has_history=bool(history)
        )
        prompt = writer.with_images(own(self.turn))
        keeps_message = (
            self.turns_left > 0
            and self._source.settings.generates_tokens
            and self.plan.turns[self.place + 1].carries_history
        )
        if history or keeps_message:
            history.append(_as_messages(prompt.content))
            prompt = prompt._replace(content=b"[%b]" % b",".join(history))
        others = map(own, self.plan.batch)
        return writer.request(prompt, lambda: next(others, None), keeps_message=keeps_message)


def _as_messages(content: bytes) -> bytes:
    """A JSON string or list, as messages with commas between them."""
    return content[1:-1] if content.startswith(b"[") else b'{"role":"user","content":%b}' % content


def _draw(lengths: TokenRange, random: np.random.Generator) -> int:
    if lengths.least == lengths.most:
        return lengths.least
    return int(random.integers(lengths.least, lengths.most, endpoint=True))
