"""Who used the GPUs, and for how long?"""
