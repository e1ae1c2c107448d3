"""One module for each dashboard, and the builders that they share."""
