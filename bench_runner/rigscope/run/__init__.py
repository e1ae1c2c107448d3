"""The life of a run: its settings, its workload, its gates and its record."""
