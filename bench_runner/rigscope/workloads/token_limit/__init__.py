"""The limit of a run that generates tokens. `ollama` and `serving` share it."""
