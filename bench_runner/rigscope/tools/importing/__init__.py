"""`rigscope import`: other tools' results as runs."""
