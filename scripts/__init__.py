"""Tools for a checkout: the Makefile calls them. They are not installed."""
