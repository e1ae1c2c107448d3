"""Which models fit a machine, and how fast they will be."""
