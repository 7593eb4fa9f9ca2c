"""Tuning, with Optuna."""
