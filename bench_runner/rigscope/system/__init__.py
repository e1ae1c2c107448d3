"""Files, processes, signals and the environment."""
