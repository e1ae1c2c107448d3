"""Times real training, and projects the whole job. Only the reference models need torch."""
