"""Works out the time between tokens from the arrival of chunks, where that is possible."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rigscope.workloads.serving.endpoints.base import Timing, TokenCounter
from rigscope.workloads.serving.endpoints.stream import Stream

# The reasons why chunks may not show when the tokens were generated.
BUFFERED, HIDDEN_TOKENS, UNCOUNTED = "buffered", "hidden_tokens", "uncounted"

_TOGETHER_SECONDS = 0.0001  # chunks this close were released together
_LEAST_TOKEN_SECONDS = 0.0002  # no server generates 5,000 tokens a second for one stream
_MOST_IN_A_STEP = 8  # tokens of speculative decoding
_SMALL_SHARE = 0.1
_SPARE_TOKENS = 2  # the tokens that end a reply have no text
_MOST_TOKENS_PER_FRAGMENT = 1.5  # a tokenizer may split the words in a chunk further


class _Bursts(NamedTuple):
    """A burst is a group of chunks that arrived together."""

    chunk_gaps: NDArray[np.float64]
    last_chunks: NDArray[np.intp]  # the index of each burst's last chunk
    waits: NDArray[np.float64]  # before each burst except the first
    sizes: NDArray[np.intp]  # the chunks in each burst except the first


def has_several_tokens_per_chunk(stream: Stream) -> bool:
    return stream.amount.words > (1 + _SMALL_SHARE) * len(stream.chunk_times)


def time_tokens(
    stream: Stream,
    tokens: int,
    sent_at: float,
    last_at: float,
    count_tokens: TokenCounter | None,
) -> Timing:
    """`last_at` is after the last chunk if tokens with no text may have followed it."""
    if tokens < 2 or not stream.chunk_times:
        return Timing(HIDDEN_TOKENS if tokens > 1 else None)
    times = stream.chunk_times
    bursts = _bursts(np.frombuffer(times))
    span, silence = last_at - times[0], last_at - times[-1]
    has_large_bursts = len(times) > _MOST_IN_A_STEP * len(bursts.last_chunks)
    if has_large_bursts and span < _SMALL_SHARE * (last_at - sent_at):
        return Timing(BUFFERED)

    waits = bursts.waits
    usual_gap = float(np.sort(waits / bursts.sizes)[len(waits) // 2]) if len(waits) else 0.0
    silent = silence / usual_gap if usual_gap else 0.0  # tokens with no text, after the last chunk
    streamed = _streamed_tokens(stream, tokens, silent, count_tokens)
    # The missing tokens may have been generated in long gaps. With no such gaps, they came first.
    has_no_room = usual_gap and _exceeds(tokens, 1 + span / usual_gap)
    if streamed is None and has_no_room and _has_one_token_per_chunk(stream):
        streamed = len(times) + round(silent)
    if streamed is None:
        return Timing(HIDDEN_TOKENS)
    doubt = HIDDEN_TOKENS if streamed < tokens else None
    if streamed < 2:
        return Timing(doubt)
    timing = _time_streamed_tokens(stream, bursts, streamed, silent, last_at)
    return timing._replace(doubt=timing.doubt or doubt)


def _bursts(times: NDArray[np.float64]) -> _Bursts:
    """Uses slices, because np.diff and np.append cost several times as much for short arrays."""
    gaps = times[1:] - times[:-1]
    ends_burst = np.ones(len(times), np.bool_)
    ends_burst[:-1] = gaps >= _TOGETHER_SECONDS
    (last_chunks,) = ends_burst.nonzero()
    ends = times[last_chunks]
    return _Bursts(gaps, last_chunks, ends[1:] - ends[:-1], last_chunks[1:] - last_chunks[:-1])


def _time_streamed_tokens(
    stream: Stream, bursts: _Bursts, streamed: int, silent: float, last_at: float
) -> Timing:
    """The tokens of the first burst were generated before it arrived, so they are not timed."""
    gaps, waits, end_of_first = bursts.chunk_gaps, bursts.waits, int(bursts.last_chunks[0])
    in_first_chunk = max(1, min(stream.amount.first_words, streamed - len(gaps)))
    silent = max(0, min(silent, streamed - in_first_chunk - len(gaps)))
    per_chunk = (streamed - in_first_chunk - silent) / len(gaps) if len(waits) else 1.0
    first = in_first_chunk + end_of_first * per_chunk
    later = streamed - first
    is_buffered = end_of_first >= _MOST_IN_A_STEP and first > _SMALL_SHARE * streamed
    is_buffered |= first > _MOST_IN_A_STEP and not len(waits)
    seconds = last_at - stream.chunk_times[end_of_first]
    if later <= 0 or is_buffered or seconds / later < _LEAST_TOKEN_SECONDS:
        return Timing(BUFFERED)
    counts = np.multiply(bursts.sizes, per_chunk, dtype=np.float64)
    if silent or not len(waits):
        waits = np.append(waits, last_at - stream.chunk_times[-1])
        counts = np.append(counts, silent or later)
    return Timing(None, seconds / later, gaps, (waits / counts, counts))


def _streamed_tokens(
    stream: Stream, tokens: int, silent: float, count_tokens: TokenCounter | None
) -> int | None:
    """How many of the tokens were generated from the first chunk on. None if it is not known."""
    chunks = len(stream.chunk_times)
    details = stream.usage.completion_tokens_details if stream.usage else None
    if details and details.reasoning_tokens and not stream.has_reasoning:
        answer = tokens - details.reasoning_tokens
        # More text than that means that the reasoning was streamed as ordinary text.
        if answer > 0 and not _exceeds(max(chunks, stream.amount.words), answer):
            return answer
    textless = stream.blank_chunks + silent
    if not _exceeds(tokens, chunks + textless):
        return tokens
    if count_tokens and stream.texts:
        counted = count_tokens("".join(stream.texts)) + textless
        return round(counted) if _exceeds(tokens, counted) else tokens
    most = float(max(chunks, stream.amount.fragments))
    if not _has_one_token_per_chunk(stream):
        most *= _MOST_TOKENS_PER_FRAGMENT
    return None if _exceeds(tokens, most * (1 + textless / chunks)) else tokens


def _has_one_token_per_chunk(stream: Stream) -> bool:
    """Text without spaces, such as Chinese, has few words and many fragments."""
    chunks = len(stream.chunk_times)
    return (
        stream.amount.words <= chunks
        and stream.amount.fragments <= _MOST_TOKENS_PER_FRAGMENT * chunks
    )


def _exceeds(tokens: float, limit: float) -> bool:
    return tokens > (1 + _SMALL_SHARE) * limit + _SPARE_TOKENS
