"""Exploration rules: they turn a reward model's estimates into scores, and say what it learns from."""
