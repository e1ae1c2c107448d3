"""The rules that give dcgm-exporter's series, and the page about them."""
