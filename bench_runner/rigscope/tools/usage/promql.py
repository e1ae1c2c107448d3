"""The query for what a usage counter gained in a period. The Usage dashboard shares it."""

_START = "rigscope_usage_start_timestamp_seconds"


def gained(counter: str, seconds: str, matchers: str = "") -> str:
    """Of each series, in the last `seconds`, which may be a dashboard's variable.

    increase() alone would miss what a series had counted before its first scrape, which for a short
    job is everything. So it is used only for a series that was reset.
    """
    series = f"{counter}{{{matchers}}}"
    period = f"{series}[{seconds}s]"
    first, last = f"min_over_time({period})", f"last_over_time({period})"
    is_older = f"last_over_time({_START}{{{matchers}}}[{seconds}s]) < time() - {seconds}"
    before = f"{series} offset {seconds}s <= {first} or ({first} and {is_older})"
    return f"((increase({period}) and resets({period}) > 0) or {last} - ({before}) or {last} + 0)"
