"""The run record, the catalogue of result metrics, and deployment messages."""
