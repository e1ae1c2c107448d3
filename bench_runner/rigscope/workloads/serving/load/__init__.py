"""Sends requests on time, and stamps the replies as they arrive."""
