"""One table of health checks, and the monitor that applies it to the readings."""
