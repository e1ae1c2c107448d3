"""`rigscope export`."""
