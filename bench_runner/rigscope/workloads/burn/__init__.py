"""A burn-in: loads every GPU at once, verifies what it computes, and compares it with its peers."""
