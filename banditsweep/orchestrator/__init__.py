"""Running trials: the round loop, packing into stacks, Ray, retries and progress."""
