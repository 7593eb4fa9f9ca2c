"""Playing one trial: the round loop, its feedback and its recordings."""
