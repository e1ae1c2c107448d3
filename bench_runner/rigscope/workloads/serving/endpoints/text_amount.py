"""Measures the text of a reply, which is used to check the server's token count."""

import re

# Text that is rarely more than one token: a short word, any other byte, or a repeated space.
_FRAGMENT = re.compile(rb"[A-Za-z]{1,8}|[^ \t]|[ \t](?=[ \t]{2})")
_MOST_UNCOUNTED_CHARACTERS = 8192  # counting more at once would delay the time stamps of replies


class TextAmount:
    """Counts only when asked, because most replies have a token count that needs no check."""

    __slots__ = ("_fragments", "_uncounted", "_words", "first_words")

    def __init__(self) -> None:
        self.first_words = 0  # in the first chunk
        self._words = self._fragments = 0
        self._uncounted: str | None = None  # None before the first chunk

    def add(self, chunks: list[str]) -> None:
        if self._uncounted is None:
            self.first_words, self._uncounted = len(chunks[0].split()), ""
        self._uncounted += " ".join(chunks) + " "
        if len(self._uncounted) > _MOST_UNCOUNTED_CHARACTERS:
            self._count()

    @property
    def words(self) -> int:
        self._count()
        return self._words

    @property
    def fragments(self) -> int:
        self._count()
        return self._fragments

    def _count(self) -> None:
        if self._uncounted:
            data, self._uncounted = self._uncounted[:-1].encode(errors="replace"), ""
            self._words += len(data.split())
            self._fragments += len(_FRAGMENT.findall(data))
