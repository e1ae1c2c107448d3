"""Generates prompts of random words, and corrects their length from the server's token count."""

import numpy as np

# Common enough to be one token each in most vocabularies.
WORDS = """
    time year people way day man thing woman life child world school state family student group
    country problem hand part place case week company system program question work night point home
    water room mother area money story fact month book eye job word business side kind head house
    friend father power hour game line end member law car city name team minute idea body river tree
    door road fire light ground music paper table window garden island winter summer morning horse
    bird ship king field stone wind rain gold map letter market bridge mountain forest village sea
""".split()  # noqa: SIM905 - a list of a hundred strings would fill a page

# NumPy pads these to one width, so it can build a long prompt without delaying the replies.
_ENCODED_WORDS = np.array([f" {word}".encode() for word in WORDS])
_MOST_TEMPLATE_TOKENS, _MOST_TEMPLATE_SHARE = 128, 0.25


def random_words(random: np.random.Generator, count: int) -> bytes:
    """ASCII text in which each word follows a space."""
    chosen = _ENCODED_WORDS[random.integers(len(_ENCODED_WORDS), size=count)]
    return chosen.tobytes().replace(b"\0", b"")


class PromptLength:
    """Learns how many words give a prompt of the wanted number of tokens."""

    def __init__(self, *, has_template: bool) -> None:
        """`has_template` says that the server may add tokens, as a chat template does."""
        self._has_template = has_template
        # A count outside these limits shows a fault, such as a prompt that the server shortened.
        self._tokens_per_word_limits = (1.0, 4.0) if has_template else (0.5, 3.0)
        self._template_tokens, self._words_per_token = 0, 1.0

    def words_for(self, tokens: int) -> int:
        return round((tokens - self._template_tokens) * self._words_per_token)

    def words_to_add(self, tokens: int) -> int:
        """For a further message in a prompt, whose template is counted already."""
        return round(tokens * self._words_per_token)

    def learn(self, sent_words: int, counted_tokens: int) -> None:
        """Takes the server's token count for a prompt of `sent_words` words."""
        extra = counted_tokens - sent_words
        most_extra = max(_MOST_TEMPLATE_TOKENS, _MOST_TEMPLATE_SHARE * sent_words)
        least, most = self._tokens_per_word_limits
        if self._has_template and 0 <= extra <= most_extra:
            self._template_tokens = extra
        elif least <= counted_tokens / sent_words <= most:
            self._words_per_token = sent_words / counted_tokens
