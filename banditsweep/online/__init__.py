"""`Bandit`: any algorithm outside a sweep, one decision at a time."""
