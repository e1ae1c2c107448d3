"""Keeps a spreadsheet from running text as a formula."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def as_text(value: str) -> str:
    """A leading apostrophe is how spreadsheets themselves mark text."""
    return (
        f"'{value}"
        if value.startswith(_FORMULA_STARTS) or value.lstrip().startswith("=")
        else value
    )
