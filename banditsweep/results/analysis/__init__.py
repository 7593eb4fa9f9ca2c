"""The store joined to a sweep, and the statistics that are drawn from it."""
