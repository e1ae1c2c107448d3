"""Sends requests on time, and records when each part of a reply arrives."""
