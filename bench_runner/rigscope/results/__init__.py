"""Run folders, pushing, and reading records from any source."""
