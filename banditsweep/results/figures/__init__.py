"""Figures. Each is a function from the entries of one experiment to a `Chart`, or None if they allow none."""
