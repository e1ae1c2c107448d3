"""Scripts that measure rigscope itself. They are not installed."""
