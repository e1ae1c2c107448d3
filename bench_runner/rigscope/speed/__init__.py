"""The one model of speed: the work that a token needs, and what a device can deliver."""
