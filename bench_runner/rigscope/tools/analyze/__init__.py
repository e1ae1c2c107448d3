"""Explains a prefill/decode experiment from its benchmark files, server logs and recordings."""

SPARE_PREFIX = "rigscope-"  # for an output whose usual name is taken by a file of the user's
