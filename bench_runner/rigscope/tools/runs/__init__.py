"""`rigscope runs`."""
