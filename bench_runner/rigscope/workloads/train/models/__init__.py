"""The reference models. Each module has a `Task`, and needs torch."""
