"""The error that ends one run, and not the command."""


class RunFailedError(Exception):
    """A run cannot give a result. The message is its reason, and other runs go on."""
