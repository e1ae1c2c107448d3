"""What is sent: made-up prompts and data sets."""
