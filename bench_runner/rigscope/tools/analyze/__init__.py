"""Explains a prefill/decode experiment from its benchmark files, server logs and recordings."""
