"""Data in, data out."""
