"""Decides whether results changed."""
