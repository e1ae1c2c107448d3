"""Makes text from outside safe to store and to send."""

MAX_LABEL_CHARACTERS = 256


def valid_text(text: str) -> str:
    """The text, with `?` in place of each character that UTF-8 cannot encode.

    Python puts such characters (lone surrogates) in file names, arguments and variables
    whose bytes are not UTF-8.
    """
    return text.encode(errors="replace").decode()
