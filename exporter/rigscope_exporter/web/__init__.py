"""The HTTP server: routes, the access rule and the status page."""
