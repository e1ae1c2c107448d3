"""One HTML page, with everything in it, about some runs."""
