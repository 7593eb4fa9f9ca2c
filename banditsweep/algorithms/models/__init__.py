"""Reward models: they estimate what each arm will pay, and learn from what one did."""
