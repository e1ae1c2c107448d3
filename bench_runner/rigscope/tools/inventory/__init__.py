"""`rigscope inventory`."""
