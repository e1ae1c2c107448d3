"""Is this node fit to run a job?"""
