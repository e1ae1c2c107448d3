"""One module a dashboard, and the builders that they share."""
