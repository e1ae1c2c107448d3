"""How to build each kind of request, and how to read its reply."""
