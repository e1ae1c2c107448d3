"""Decides what the arrival of a reply's chunks says about its tokens' times, and what it cannot."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rigscope.workloads.serving.endpoints.stream import Stream

# Why a reply's chunks were not its tokens as they were generated.
BUFFERED, HIDDEN_TOKENS, UNCOUNTED = "buffered", "hidden_tokens", "uncounted"

_TOGETHER_SECONDS = 0.0001  # chunks this close were released together
_LEAST_TOKEN_SECONDS = 0.0002  # no server generates 5,000 tokens a second for one stream
_MOST_IN_A_STEP = 8  # tokens of speculative decoding
_SMALL_SHARE = 0.1
_SPARE_TOKENS = 2  # those that end a reply have no text
_MOST_TOKENS_PER_PIECE = 1.5  # where chunks hold several words, which a vocabulary may split


class Timing(NamedTuple):
    doubt: str | None = None
    tpot_seconds: float | None = None
    chunk_gaps: NDArray[np.float64] | None = None
    # Each wait shared among the tokens that it brought, and the number of those tokens.
    token_gaps: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None


def holds_several_tokens_a_chunk(stream: Stream) -> bool:
    return stream.words > (1 + _SMALL_SHARE) * len(stream.moments)


def time_tokens(
    stream: Stream,
    tokens: int,
    sent_at: float,
    last_at: float,
    count_tokens: Callable[[str], int] | None,
) -> Timing:
    """`last_at` is after the last chunk if tokens with no text may have followed it."""
    if tokens < 2 or not stream.moments:
        return Timing(HIDDEN_TOKENS if tokens > 1 else None)
    moments = np.frombuffer(stream.moments)
    gaps = np.diff(moments)
    ends = np.append(np.flatnonzero(gaps >= _TOGETHER_SECONDS), len(gaps))  # of each burst
    span, silence = last_at - stream.moments[0], last_at - stream.moments[-1]
    if len(moments) > _MOST_IN_A_STEP * len(ends) and span < _SMALL_SHARE * (last_at - sent_at):
        return Timing(BUFFERED)

    waits, chunks = np.diff(moments[ends]), np.diff(ends)
    usual_gap = float(np.sort(waits / chunks)[len(waits) // 2]) if len(waits) else 0.0
    silent = silence / usual_gap if usual_gap else 0.0
    streamed = _streamed_tokens(stream, tokens, silent, count_tokens)
    # Long gaps may have held the missing tokens. If there were none, those tokens came first.
    has_no_room = usual_gap and _exceeds(tokens, 1 + span / usual_gap)
    if streamed is None and has_no_room and _is_one_token_a_chunk(stream):
        streamed = len(moments) + round(silent)
    if streamed is None:
        return Timing(HIDDEN_TOKENS)
    doubt = HIDDEN_TOKENS if streamed < tokens else None
    if streamed < 2:
        return Timing(doubt)

    # What came in the first burst was generated before it, so it is no part of the time after it.
    in_first_chunk = max(1, min(stream.first_words, streamed - len(gaps)))
    silent = max(0, min(silent, streamed - in_first_chunk - len(gaps)))
    per_chunk = (streamed - in_first_chunk - silent) / len(gaps) if len(waits) else 1.0
    first = in_first_chunk + int(ends[0]) * per_chunk
    later = streamed - first
    is_held = ends[0] >= _MOST_IN_A_STEP and first > _SMALL_SHARE * streamed
    is_held |= first > _MOST_IN_A_STEP and not len(waits)
    seconds = last_at - float(moments[ends[0]])
    if later <= 0 or is_held or seconds / later < _LEAST_TOKEN_SECONDS:
        return Timing(BUFFERED)
    counts = chunks * per_chunk
    if silent or not len(waits):
        waits, counts = np.append(waits, silence), np.append(counts, silent or later)
    return Timing(doubt, seconds / later, gaps, (waits / counts, counts))


def _streamed_tokens(
    stream: Stream, tokens: int, silent: float, count_tokens: Callable[[str], int] | None
) -> int | None:
    """How many of the tokens were generated from the first chunk on. None if it is not known."""
    chunks = len(stream.moments)
    details = stream.usage.completion_tokens_details if stream.usage else None
    if details and details.reasoning_tokens and not stream.has_reasoning:
        answer = tokens - details.reasoning_tokens
        if answer > 0 and not _exceeds(max(chunks, stream.words), answer):  # or it is in the text
            return answer
    textless = stream.blank_chunks + silent
    if not _exceeds(tokens, chunks + textless):
        return tokens
    if count_tokens and stream.texts:
        counted = count_tokens("".join(stream.texts)) + textless
        return round(counted) if _exceeds(tokens, counted) else tokens
    most = float(max(chunks, stream.pieces))
    if not _is_one_token_a_chunk(stream):
        most *= _MOST_TOKENS_PER_PIECE
    return None if _exceeds(tokens, most * (1 + textless / chunks)) else tokens


def _is_one_token_a_chunk(stream: Stream) -> bool:
    """Text without spaces, such as Chinese, has few words and many pieces."""
    chunks = len(stream.moments)
    return stream.words <= chunks and stream.pieces <= _MOST_TOKENS_PER_PIECE * chunks


def _exceeds(tokens: float, limit: float) -> bool:
    return tokens > (1 + _SMALL_SHARE) * limit + _SPARE_TOKENS
