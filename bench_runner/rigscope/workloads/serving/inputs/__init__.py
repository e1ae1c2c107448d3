"""What is sent: generated prompts and data sets."""
