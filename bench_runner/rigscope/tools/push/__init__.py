"""`rigscope push`."""
