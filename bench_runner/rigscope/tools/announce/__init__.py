"""`rigscope announce`."""
