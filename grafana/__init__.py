"""The dashboards as Python, the JSON made from it, and their provisioning."""
