"""Batches of trials as Ray tasks."""
