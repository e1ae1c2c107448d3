"""`rigscope sample`."""
