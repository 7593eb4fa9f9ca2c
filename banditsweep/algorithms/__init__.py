"""Policies, and the parts that they share."""
