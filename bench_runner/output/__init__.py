"""Where results go: the terminal, run folders and exporters."""
